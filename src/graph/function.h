/* Functions: the branches of a conditional, and the condition and body of a loop.
 *
 * A function is a graph whose first nodes are its arguments and whose last are its results. It
 * waits for nobody, and changes no variable: a loop's may only write, in place, the arguments that
 * it carries. It never changes once it is made, so the nodes that
 * call it, in any graph, share it by reference. It says nothing final about shapes: a caller
 * specializes it for those that it has. */
#ifndef RF_GRAPH_FUNCTION_H
#define RF_GRAPH_FUNCTION_H

#include "graph/graph.h"

#define RF_FUNCTIONS_ATTR "functions" /* of a node with RF_OP_CALLS */

extern const rf_op_def rf_op_argument, rf_op_result;

/* ---- Making one: arguments, then any nodes, then results ---- */

/* Takes the dtype and the shape of `like`. */
rf_status rf_function_add_argument(rf_graph *f, const char *name, const rf_tensor *like,
                                   rf_edge *out);
rf_status rf_function_add_results(rf_graph *f, const rf_edge *results, size_t count);

/* Refuses a node that no function may hold. */
rf_status rf_function_check_node(const rf_node *node);

/* A write in a branch that is known not to be taken gets blanks (ops/flow/lists.h) for its guard
 * and operands. This makes its copy a mere look at the variable, and leaves any other as it is. */
void rf_spec_drop_untaken_write(rf_node_spec *spec);

/* ---- Reading one ---- */

/* One past the last argument that it writes; 0 if it writes none. */
size_t rf_function_end_of_written(const rf_graph *f);

size_t rf_function_n_arguments(const rf_graph *f);
size_t rf_function_n_results(const rf_graph *f);
rf_edge rf_function_result(const rf_graph *f, size_t index);

/* The functions that a node with RF_OP_CALLS has. They all take its last inputs. */
rf_function_list rf_node_functions(const rf_node *node);

/* Whether a plan must know the input's value: it is a CONST input of the node, or leads to one in
 * a function that the node calls. */
bool rf_node_needs_value(const rf_node *node, size_t input);

/* ---- Copying one ---- */

/* Adds to `to`, under its open scopes' name and device, what the `wanted` tensors of `f` need.
 * `arguments` stand for those of `f`. `out` may be `wanted`. */
rf_status rf_function_copy(const rf_graph *f, rf_graph *to, const rf_edge *arguments,
                           const rf_edge *wanted, size_t count, rf_edge *out);

/* The same for all its results. */
rf_status rf_function_inline(const rf_graph *f, rf_graph *to, const rf_edge *arguments,
                             rf_edge *results);

/* A copy for arguments of these shapes, and of these values where they are known. It has only the
 * nodes that its results need, all on `device`. */
rf_status rf_function_specialize(const rf_graph *f, const rf_tensor *arguments, rf_device device,
                                 rf_graph **out);

/* The same, for the shapes that it has. */
rf_status rf_function_compact(const rf_graph *f, rf_graph **out);

/* The dtypes and shapes of the results, for such arguments. Refuses arguments of other dtypes. */
rf_status rf_function_infer(const rf_graph *f, const rf_tensor *arguments, size_t n_arguments,
                            rf_tensor *results, size_t n_results);

#endif
