/* The inside of an optimizer: types.c sets it up, and optimizer.c builds its nodes. */
#ifndef RF_OPTIMIZER_OPTIMIZER_H
#define RF_OPTIMIZER_OPTIMIZER_H

#include "ops/replica/quorum.h"
#include "ops/replica/sparse_gradient.h"
#include "ops/state/apply.h"
#include "rankflow/training.h"

/* Settings are indexed by rf_update_scalar, and by these that no kernel sees. */
enum {
    RF_OPTIMIZER_NESTEROV = RF_UPDATE_SCALARS,
    RF_OPTIMIZER_CENTERED,
    RF_OPTIMIZER_INITIAL_SQUARES, /* what the first slot starts from */
    RF_OPTIMIZER_FTRL_BETA,
    RF_OPTIMIZER_CLIP_VALUE, /* these two are 0 for no clipping */
    RF_OPTIMIZER_CLIP_NORM,
    RF_OPTIMIZER_SETTINGS
};

typedef struct rf_update_ops {
    const rf_op_def *dense, *sparse;
} rf_update_ops;

typedef struct rf_optimizer_type {
    const char *name;
    const char *label; /* of its nodes and slots */
    rf_update_ops ops;
    const char *slots[RF_MAX_SLOTS]; /* the ops' names for them, in the order they are made */
    const struct rf_optimizer_setting *settings;
    rf_update_ops variant; /* used instead if the setting `variant_if` is not zero */
    int variant_if;
} rf_optimizer_type;

/* Variables that are updated by the rule of another optimizer. */
typedef struct rf_optimizer_group {
    rf_optimizer *rule;
    const rf_value *variables;
    size_t count;
    struct rf_optimizer_group *next;
} rf_optimizer_group;

struct rf_optimizer {
    rf_graph *graph;
    const rf_optimizer_type *type;
    double settings[RF_OPTIMIZER_SETTINGS];
    rf_value rate, weight; /* RF_NONE: a fixed rate; not synchronous */
    bool sends_bfloat16;
    rf_value powers[2]; /* Adam's betas to the power of the step */
    rf_optimizer_group *groups;
    size_t group_number; /* from 1, if it is a group's rule; its powers are named after that */

    /* Of the latest rf_optimizer_apply(): each variable, and its gradient before clipping by norm.
     */
    rf_value *variables;
    rf_slices *gradients;
    size_t n_gradients;
    /* For the trainer. With `rank`, a float64 scalar, gradients must be finite: see finite.h. A
     * quorum needs that too, as it follows those checks. */
    rf_value rank;
    rf_quorum quorum;
    rf_node *quorum_gate; /* of the latest update, for further joint nodes of its step */
};

#endif
