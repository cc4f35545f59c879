/* Ops that update variables in place, element by element. */
#ifndef RF_OPS_APPLY_H
#define RF_OPS_APPLY_H

#include "graph/graph.h"

/* (var, alpha, delta) */
extern const rf_op_def rf_op_apply_gradient_descent;

/* (var, accum, lr, grad, momentum); attrs: use_nesterov */
extern const rf_op_def rf_op_apply_momentum;

/* (var, m, v, beta1_power, beta2_power, lr, beta1, beta2, epsilon, grad); attrs: use_nesterov */
extern const rf_op_def rf_op_apply_adam;

/* (ref, value) */
extern const rf_op_def rf_op_assign_add, rf_op_assign_sub;

#endif
