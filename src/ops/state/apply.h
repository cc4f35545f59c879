/* Ops that update variables in place.
 *
 * Each optimizer has a dense op, which works element by element, and a sparse one. The sparse op
 * takes `indices` [n] right after `grad` [n, ...], and touches only those rows of the variable and
 * of its slots. A repeated index is applied once for each time that it occurs. */
#ifndef RF_OPS_STATE_APPLY_H
#define RF_OPS_STATE_APPLY_H

#include "graph/graph.h"
#include "kernels/cpu/elementwise/optimizer_update.h"

/* The context of an optimizer's ops. Their REF inputs come first: the variable, then its slots. */
typedef struct rf_apply_form {
    rf_update_rule rule;
    rf_update_scalar scalars[RF_OP_MAX_INPUTS]; /* what the SCALAR inputs mean, in order */
} rf_apply_form;

/* (var, alpha, delta) */
extern const rf_op_def rf_op_apply_gradient_descent, rf_op_sparse_apply_gradient_descent;

/* (var, accum, lr, grad, momentum); attrs: use_nesterov */
extern const rf_op_def rf_op_apply_momentum, rf_op_sparse_apply_momentum;

/* (var, accum, lr, grad) */
extern const rf_op_def rf_op_apply_adagrad, rf_op_sparse_apply_adagrad;

/* (var, accum, lr, epsilon, grad). The row-wise op's accum is a vector, with a sum for each row. */
extern const rf_op_def rf_op_apply_adagrad_v2, rf_op_sparse_apply_rowwise_adagrad;

/* (var, ms, mom, lr, rho, momentum, epsilon, grad); the centered ops take mg before ms */
extern const rf_op_def rf_op_apply_rms_prop, rf_op_sparse_apply_rms_prop;
extern const rf_op_def rf_op_apply_centered_rms_prop, rf_op_sparse_apply_centered_rms_prop;

/* (var, m, v, beta1_power, beta2_power, lr, beta1, beta2, epsilon, grad); attrs: use_nesterov.
 * AdamW takes weight_decay before grad. */
extern const rf_op_def rf_op_apply_adam, rf_op_sparse_apply_adam;
extern const rf_op_def rf_op_apply_adamw, rf_op_sparse_apply_adamw;

/* (var, accum, linear, grad, lr, l1, l2, lr_power); V2 takes l2_shrinkage before lr_power */
extern const rf_op_def rf_op_apply_ftrl, rf_op_sparse_apply_ftrl;
extern const rf_op_def rf_op_apply_ftrl_v2, rf_op_sparse_apply_ftrl_v2;

/* (ref, value) */
extern const rf_op_def rf_op_assign_add, rf_op_assign_sub;

#endif
