/* Factorisations and solvers for one matrix, through LAPACK, on the calling thread. Each works on a
 * column-major copy in double precision, and rounds its results once. */
#ifndef RF_KERNELS_CPU_LINALG_LINALG_H
#define RF_KERNELS_CPU_LINALG_LINALG_H

#include "tensor/tensor.h"

/* Of any one matrix, since LAPACK counts its workspace, some five times that, in ints. */
#define RF_LINALG_MAX_ELEMENTS ((int64_t)1 << 28)

/* The tensors are row-major, with no batch axes, and have one dtype, a float or a complex one. */
typedef struct rf_linalg_problem {
    rf_tensor a, b; /* b is a solver's right-hand sides; otherwise it has no dtype */
    rf_tensor out[3];
    bool adjoint; /* use a's conjugate transpose */
    bool lower;   /* which triangle of a triangular a to read */
    bool vectors; /* singular vectors or eigenvectors are wanted */
} rf_linalg_problem;

/* With no memory, a routine only adds up how much it would use. */
typedef struct rf_workspace {
    char *memory;
    size_t used;
} rf_workspace;

typedef enum rf_linalg_outcome {
    RF_LINALG_DONE,
    RF_LINALG_NOT_FINITE, /* in the part of a that is read */
    RF_LINALG_INDEFINITE,
    RF_LINALG_SINGULAR,
    RF_LINALG_NOT_CONVERGED,
} rf_linalg_outcome;

typedef rf_linalg_outcome rf_linalg_routine(const rf_linalg_problem *p, rf_workspace *w);

rf_linalg_routine rf_linalg_cholesky; /* out: l, where a = l l^H; reads a's lower triangle */
rf_linalg_routine rf_linalg_solve;    /* out: x, where a x = b */
rf_linalg_routine rf_linalg_inverse;  /* out: it */
rf_linalg_routine rf_linalg_triangular_solve; /* out: x */
rf_linalg_routine rf_linalg_determinant;      /* out: it */
rf_linalg_routine rf_linalg_log_determinant;  /* out: its sign, the logarithm of its magnitude */
rf_linalg_routine rf_linalg_qr;               /* out: q, r; full or reduced, as their shapes say */
rf_linalg_routine rf_linalg_svd;              /* out: s, falling; u, v; likewise */
rf_linalg_routine rf_linalg_eigh;             /* out: e, rising; v; reads a's lower triangle */

#endif
