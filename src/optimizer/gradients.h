/* A gradient's way from the backward pass to its update: checked, rounded, averaged and clipped. */
#ifndef RF_OPTIMIZER_GRADIENTS_H
#define RF_OPTIMIZER_GRADIENTS_H

#include "optimizer/optimizer.h"

/* One variable's part in a step. */
typedef struct rf_variable_step {
    rf_value variable;
    rf_slices gradient;
    rf_node *node;
    rf_optimizer *rule; /* the step's optimizer, or that of the variable's group */
    rf_value check;     /* the worker's own, that the gradient is finite; or RF_NONE */
    rf_value all_ids;   /* of a gradient by rows: the worker's ids, with their repeats */
} rf_variable_step;

/* Nodes beside a variable run as soon as their inputs are ready, and on each of its shards. */
rf_graph *rf_scope_beside(rf_graph *g, const rf_variable_step *u);

/* Finds the rows of each gradient, and checks them. Lists the checks, and counts them. */
size_t rf_optimizer_check_gradients(const rf_optimizer *optimizer, rf_variable_step *updates,
                                    size_t count, rf_value *checks);

/* To the wire's dtype. */
void rf_optimizer_round_gradient(const rf_optimizer *optimizer, rf_variable_step *u);

/* Clips them, and in a synchronous step first rounds them and takes the workers' mean. */
void rf_optimizer_combine_gradients(rf_optimizer *optimizer, rf_variable_step *updates,
                                    size_t count);

#endif
