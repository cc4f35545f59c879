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
 * "adagrad"   initial_accumulator_value 0.1
 * "rowwise_adagrad"  initial_accumulator_value 0.1, epsilon 1e-10. A table that is updated by rows
 *             keeps one sum for each row; any other variable is updated as by "adagrad"
 * "rmsprop"   rho 0.9, momentum 0, epsilon 1e-10, centered 0, initial_accumulator_value 1
 * "adam"      beta_1 0.9, beta_2 0.999, epsilon 1e-8
 * "adamw"     the same, and weight_decay 0.004
 * "ftrl"      learning_rate_power -0.5, initial_accumulator_value 0.1, beta 0,
 *             l1_regularization_strength 0, l2_regularization_strength 0,
 *             l2_shrinkage_regularization_strength 0
 *
 * Every type also takes `clipvalue`, which limits each element of a gradient, and
 * `global_clipnorm`, which then limits the norm of all gradients together. Synchronous updates clip
 * the workers' mean.
 *
 * On failure returns NULL, which the functions below accept and ignore. */
RF_API rf_optimizer *rf_optimizer_create(rf_graph *g, const char *type, double learning_rate);
RF_API void rf_optimizer_set(rf_optimizer *optimizer, const char *setting, double value);

/* Takes the learning rate from a scalar in the graph, such as a placeholder or a schedule. */
RF_API void rf_optimizer_set_rate(rf_optimizer *optimizer, rf_value learning_rate);

/* Makes updates synchronous: each waits for every worker's gradients, and applies their mean once.
 * The mean is weighted by the scalar `examples`, or even for RF_NONE. Without this call, each
 * worker's update is applied by itself as it arrives. */
RF_API void rf_optimizer_set_sync(rf_optimizer *optimizer, rf_value examples);

/* "float32", the default, or "bfloat16", which halves what a step sends. The float32 gradients of
 * later updates are then rounded on their worker, and so are the values of those variables that the
 * gradients are computed from, even on one rank. The variables, the optimizer's state, and whatever
 * else reads them stay exact. */
RF_API void rf_optimizer_set_wire_dtype(rf_optimizer *optimizer, const char *dtype);

/* Has `variables` updated by the type, rate and settings of `rule`, another optimizer of the same
 * graph. The step stays this optimizer's: whether it is synchronous, its wire dtype, and its
 * `global_clipnorm`, which covers all variables. A variable belongs to the first group that has it.
 */
RF_API void rf_optimizer_add_group(rf_optimizer *optimizer, const rf_value *variables, size_t count,
                                   rf_optimizer *rule);

/* A node that updates variables[i] by gradients[i], skipping RF_NONE, and then adds 1 to
 * `global_step` unless that is RF_NONE. The optimizer's state lives beside each variable; build the
 * initializer after this call, so that it covers the state. */
RF_API rf_value rf_optimizer_apply(rf_optimizer *optimizer, const rf_value *variables,
                                   const rf_value *gradients, size_t count, rf_value global_step);

/* rf_gradients() for the trainable variables, then rf_optimizer_apply(). */
RF_API rf_value rf_optimizer_minimize(rf_optimizer *optimizer, rf_value loss, rf_value global_step);

/* ---- Learning-rate schedules ---- */

/* The factor on the rate, t steps after the warm-up's end. */
typedef enum rf_decay {
    RF_DECAY_NONE = 0,
    RF_DECAY_STEP = 1,        /* decay_rate, once for each boundary that the step has reached */
    RF_DECAY_EXPONENTIAL = 2, /* decay_rate ^ (t / decay_steps), rounded down with `staircase` */
    RF_DECAY_COSINE = 3,      /* half a cosine wave from 1 to alpha in decay_steps; then alpha */
} rf_decay;

typedef struct rf_rate_options {
    size_t struct_size;
    int64_t warmup_steps; /* step s of these takes (s + 1) / warmup_steps of the rate */
    rf_decay decay;
    int64_t decay_steps;
    double decay_rate, alpha;
    const int64_t *boundaries; /* steps, counted from 0 like `step` itself */
    size_t n_boundaries;
    bool staircase;
} rf_rate_options;

/* The float64 learning rate at the scalar `step`, usually the global step. Its nodes run where
 * `step` lives, and only the result travels. */
RF_API rf_value rf_scheduled_rate(rf_graph *g, double learning_rate, rf_value step,
                                  const rf_rate_options *options);

#endif
