/* Gradients and optimizers. Both add ordinary nodes, and fail as builders do. */
#ifndef RANKFLOW_TRAINING_H
#define RANKFLOW_TRAINING_H

#include "rankflow/variables.h"

/* Sets gradients[i] to the derivative of the sum of `y` with respect to xs[i], or to RF_NONE if y
 * does not depend on it. Works on float32 and float64. Returns the graph's status. */
RF_API rf_status rf_gradients(rf_graph *g, rf_value y, const rf_value *xs, size_t count,
                              rf_value *gradients);

/* x, as a constant to differentiation. */
RF_API rf_value rf_stop_gradient(rf_graph *g, rf_value x);

/* The graph's int64 scalar variable "global_step", created at zero on first use. */
RF_API rf_value rf_global_step(rf_graph *g);

/* Owned by its graph. Formulas and defaults are those of tf.compat.v1.train. */
typedef struct rf_optimizer rf_optimizer;

/* `type`      settings, with their defaults
 * "sgd"
 * "momentum"  momentum 0.9, nesterov 0
 * "adam"      beta_1 0.9, beta_2 0.999, epsilon 1e-8
 *
 * On failure returns NULL, which the functions below accept and ignore. */
RF_API rf_optimizer *rf_optimizer_create(rf_graph *g, const char *type, double learning_rate);
RF_API void rf_optimizer_set(rf_optimizer *optimizer, const char *setting, double value);

/* Takes the learning rate from a scalar in the graph, such as a placeholder. */
RF_API void rf_optimizer_set_rate(rf_optimizer *optimizer, rf_value learning_rate);

/* Makes updates synchronous: each waits for every worker's gradients, and applies their mean once.
 * The mean is weighted by the scalar `examples`, or even for RF_NONE. Without this call, each
 * worker's update is applied by itself as it arrives. */
RF_API void rf_optimizer_set_sync(rf_optimizer *optimizer, rf_value examples);

/* A node that updates variables[i] by gradients[i], skipping RF_NONE, and then adds 1 to
 * `global_step` unless that is RF_NONE. The optimizer's state lives beside each variable; build the
 * initializer after this call, so that it covers the state. */
RF_API rf_value rf_optimizer_apply(rf_optimizer *optimizer, const rf_value *variables,
                                   const rf_value *gradients, size_t count, rf_value global_step);

/* rf_gradients() for the trainable variables, then rf_optimizer_apply(). */
RF_API rf_value rf_optimizer_minimize(rf_optimizer *optimizer, rf_value loss, rf_value global_step);

#endif
