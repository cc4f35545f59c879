/* Looking inside graphs and runs. See also `check_numerics` and `log_placement` in session.h. */
#ifndef RANKFLOW_DEBUG_H
#define RANKFLOW_DEBUG_H

#include "rankflow/session.h"

typedef enum rf_format {
    RF_FORMAT_TEXT = 0,
    RF_FORMAT_DOT = 1, /* Graphviz */
} rf_format;

/* The value of a constant, or of a small expression of constants, with no session. The graph owns
 * the data. Errors: RF_ERR_STATE if it is known only when the graph runs. */
RF_API RF_MUST_CHECK rf_status rf_value_constant(rf_value value, rf_tensor *out);

/* Writes an expression such as "sum(square(W * x + b - y))", and a newline. */
RF_API RF_MUST_CHECK rf_status rf_value_print_formula(rf_value value, FILE *stream);

/* For a debugger's prompt: evaluates `value` in the default session, and writes its name, dtype,
 * shape and elements, or the error, to stderr. */
RF_API void rf_value_dump(rf_value value);

RF_API RF_MUST_CHECK rf_status rf_graph_print(rf_graph *g, rf_format format, FILE *stream);

/* Writes the plan of the session's latest run: each task's nodes in order, with their transfers. */
RF_API RF_MUST_CHECK rf_status rf_session_print_plan(rf_session *session, rf_format format,
                                                     FILE *stream);

/* x, which also writes `message` and its elements to stderr whenever it is computed. */
RF_API rf_value rf_print(rf_graph *g, rf_value x, const char *message);

/* x, which fails the run with `message` if it holds a NaN or an infinity. */
RF_API rf_value rf_check_numerics(rf_graph *g, rf_value x, const char *message);

/* Gives a placeholder, or any tensor, a test value, which is copied. From then on, each new node
 * whose inputs all have one is evaluated as it is built, so that a mistake fails the builder that
 * made it. That includes Print and stateful custom ops, but no write to a variable. Constants count
 * as their value, and variables as their initial value. Runs ignore test values. Returns `value`.
 */
RF_API rf_value rf_set_test_value(rf_graph *g, rf_value value, rf_tensor tensor);

/* The graph owns the data. Errors: RF_ERR_STATE if `value` has no test value. */
RF_API RF_MUST_CHECK rf_status rf_value_test_value(rf_value value, rf_tensor *out);

#endif
