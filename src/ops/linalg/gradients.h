/* The gradients of the ops in factor.c, for real matrices. */
#ifndef RF_OPS_LINALG_GRADIENTS_H
#define RF_OPS_LINALG_GRADIENTS_H

#include "graph/graph.h"

/* Each op has some of these, and the rest are false. */
typedef struct rf_factor_attrs {
    bool adjoint, lower, full_matrices;
    union {
        bool compute_v, compute_uv;
    };
} rf_factor_attrs;

void rf_cholesky_gradient(rf_graph *g, const rf_grad_args *args);
void rf_solve_gradient(rf_graph *g, const rf_grad_args *args);
void rf_triangular_solve_gradient(rf_graph *g, const rf_grad_args *args);
void rf_inverse_gradient(rf_graph *g, const rf_grad_args *args);
void rf_determinant_gradient(rf_graph *g, const rf_grad_args *args);
void rf_log_determinant_gradient(rf_graph *g, const rf_grad_args *args);
void rf_qr_gradient(rf_graph *g, const rf_grad_args *args);
void rf_svd_gradient(rf_graph *g, const rf_grad_args *args);
void rf_eigh_gradient(rf_graph *g, const rf_grad_args *args);

#endif
