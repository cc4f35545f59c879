/* Conditionals and loops that the run decides, as TensorFlow's functions of the same names.
 *
 * Each callback is called once, to add nodes to `g`. It may use any value from outside, variables
 * included, and rf_gradients() follows those uses. What it adds is good only for its own results.
 * It must not write a variable or combine workers. See graph.h for how builders fail; a failure
 * sets all results to RF_NONE. */
#ifndef RANKFLOW_CONTROL_FLOW_H
#define RANKFLOW_CONTROL_FLOW_H

#include "rankflow/graph.h"

/* Sets all of `results`. Every branch gives the same dtypes and shapes. */
typedef void rf_branch(rf_graph *g, rf_value *results, void *context);

/* Runs one of the two branches, by a bool scalar. Each has `count` results. */
RF_API rf_status rf_cond(rf_graph *g, rf_value predicate, rf_branch *if_true, rf_branch *if_false,
                         void *context, rf_value *results, size_t count);

/* Runs the branch that an int32 scalar numbers, or the last one if there is no such branch. */
RF_API rf_status rf_switch_case(rf_graph *g, rf_value index, rf_branch *const *branches,
                                size_t n_branches, void *context, rf_value *results, size_t count);

/* Gives a bool scalar: whether the body is to run on `values`. */
typedef rf_value rf_loop_condition(rf_graph *g, const rf_value *values, void *context);

/* `next` starts as a copy of `values`. Each keeps its dtype and shape. */
typedef void rf_loop_body(rf_graph *g, const rf_value *values, rf_value *next, void *context);

/* Runs the body on `count` values while the condition holds, and no more than `max_iterations`
 * times unless that is RF_UNKNOWN. `results` may be `initial`.
 *
 * A gradient keeps the values of every iteration, so it needs a bound: `max_iterations`, or a
 * condition that compares a counter with a limit. */
RF_API rf_status rf_while_loop(rf_graph *g, rf_loop_condition *condition, rf_loop_body *body,
                               void *context, const rf_value *initial, size_t count,
                               int64_t max_iterations, rf_value *results);

#endif
