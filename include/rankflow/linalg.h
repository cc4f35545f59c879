/* Linear algebra and Fourier transforms, on floats and complex numbers. Each builder has the
 * meaning of TensorFlow's function of that name. See graph.h for how builders fail.
 *
 * Axes before a matrix's two are a batch. A run fails with RF_ERR_NUMERIC, naming the matrix, if
 * one that is to be factored holds a NaN or an infinity, or has no such factors. */
#ifndef RANKFLOW_LINALG_H
#define RANKFLOW_LINALG_H

#include "rankflow/ops.h"

/* ---- Solving. The batches of a and b broadcast. ---- */

/* The lower triangular l with l l^H = a, for a positive definite a. Reads a's lower triangle. */
RF_API rf_value rf_cholesky(rf_graph *g, rf_value a);

/* The x with a x = b, or with `adjoint` a^H x = b. b is [..., n, k]. */
RF_API rf_value rf_solve(rf_graph *g, rf_value a, rf_value b, bool adjoint);

/* The same, reading only a's lower or upper triangle. */
RF_API rf_value rf_triangular_solve(rf_graph *g, rf_value a, rf_value b, bool lower, bool adjoint);

RF_API rf_value rf_inverse(rf_graph *g, rf_value a);
RF_API rf_value rf_determinant(rf_graph *g, rf_value a);

/* log |det a|, which does not overflow. `sign` may be NULL. */
RF_API rf_value rf_log_determinant(rf_graph *g, rf_value a, rf_value *sign);

/* ---- Orthogonal factors of an [m, n] matrix, with k = min(m, n) columns each. ---- */

/* Returns the upper triangular r, where a = q r. `q` may be NULL. */
RF_API rf_value rf_qr(rf_graph *g, rf_value a, rf_value *q);

/* Returns the singular values s, largest first, where a = u diag(s) v^H. `u` and `v` may be NULL,
 * which saves time if both are. s has a's dtype, even if that is complex. */
RF_API rf_value rf_svd(rf_graph *g, rf_value a, rf_value *u, rf_value *v);

/* Returns the eigenvalues of a symmetric or Hermitian matrix, smallest first and in a's dtype. The
 * columns of `vectors`, which may be NULL, go with them. Reads a's lower triangle. */
RF_API rf_value rf_eigh(rf_graph *g, rf_value a, rf_value *vectors);

/* ---- Sparse matrices ---- */

/* a b, where a has `shape`, and values[i] at the row and column indices[i]. Entries may come in any
 * order, and those in one place add up. `indices` is [entries, 2], and b is a matrix. */
RF_API rf_value rf_sparse_dense_matmul(rf_graph *g, rf_value indices, rf_value values,
                                       rf_shape shape, rf_value b);

/* ---- Fourier transforms over the last 1, 2 or 3 axes, of any lengths. The inverses divide by the
 * lengths. None has a gradient. ---- */

RF_API rf_value rf_fft(rf_graph *g, rf_value x, int axes);
RF_API rf_value rf_ifft(rf_graph *g, rf_value x, int axes);

/* From and to a real signal whose last axes have `lengths`. The spectrum has n / 2 + 1 terms along
 * the last. An input of other lengths is cut, or padded with zeros. */
RF_API rf_value rf_rfft(rf_graph *g, rf_value x, rf_ints lengths);
RF_API rf_value rf_irfft(rf_graph *g, rf_value x, rf_ints lengths);

#endif
