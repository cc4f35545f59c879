/* In the formulas, dx is the gradient for x, x' is its transpose, and o is the element-wise
 * product. */
#include "ops/linalg/gradients.h"

#include "ops/array/range.h"
#include "ops/basic.h"
#include "ops/math/reduce.h"
#include "ops/shape.h"
#include "rankflow/custom_op.h"
#include "rankflow/linalg.h"

/* ---- Batches of matrices, whose rank may be unknown ---- */

static rf_value transposed(rf_graph *g, rf_value x)
{
    rf_value batch_rank = rf_shift(g, rf_rank_of(g, x), -2);
    rf_value batch = rf_range_between(g, rf_scalar(g, RF_INT64, 0), batch_rank, 1);
    rf_value swapped = rf_add(g, batch_rank, rf_int_vector(g, (const int64_t[]){ 1, 0 }, 2));
    return rf_apply_op(g, "Transpose", RF_LIST(x, rf_concat(g, RF_LIST(batch, swapped), 0)));
}

/* Keeps so many diagonals below the main one and above it, or all for -1. */
static rf_value band(rf_graph *g, rf_value x, int below, int above)
{
    rf_value lower = rf_scalar(g, RF_INT64, below);
    return rf_apply_op(g, "MatrixBandPart", RF_LIST(x, lower, rf_scalar(g, RF_INT64, above)));
}

/* The lower triangle, with its diagonal halved. */
static rf_value lower_half(rf_graph *g, rf_value x)
{
    rf_value triangle = band(g, x, -1, 0);
    return rf_subtract(g, triangle, rf_scale(g, band(g, x, 0, 0), 0.5));
}

static rf_value plus_transpose(rf_graph *g, rf_value x)
{
    return rf_add(g, x, transposed(g, x));
}

/* x' y and x y'. */
static rf_value inner(rf_graph *g, rf_value x, rf_value y)
{
    return rf_matmul_transposed(g, x, y, true, false);
}

static rf_value outer(rf_graph *g, rf_value x, rf_value y)
{
    return rf_matmul_transposed(g, x, y, false, true);
}

/* x diag(factors). */
static rf_value scale_columns(rf_graph *g, rf_value x, rf_value factors)
{
    return rf_multiply(g, x, rf_expand_dims(g, factors, -2));
}

static rf_value divide_or_zero(rf_graph *g, rf_value x, rf_value y)
{
    return rf_apply_op(g, "DivNoNan", RF_LIST(x, y));
}

/* F o x, where F[i, j] = 1 / (values[j] - values[i]), or 0 where those are equal. */
static rf_value divide_by_gaps(rf_graph *g, rf_value x, rf_value values)
{
    rf_value row = rf_expand_dims(g, values, -2);
    return divide_or_zero(g, x, rf_subtract(g, row, rf_expand_dims(g, values, -1)));
}

/* A sum whose terms may be missing. */
static rf_value add_to(rf_graph *g, rf_value sum, rf_value term)
{
    return rf_value_is_valid(sum) ? rf_add(g, sum, term) : term;
}

/* Whether the graph knows that x's matrices are no longer along `axis` than along the other. */
static bool is_shorter_axis(rf_value x, int axis)
{
    rf_shape shape = rf_value_shape(x);
    if (shape.rank == RF_UNKNOWN)
        return false;
    int64_t length = shape.dims[shape.rank + axis], other = shape.dims[shape.rank - 3 - axis];
    return length != RF_UNKNOWN && length <= other;
}

static void refuse_full_matrices(rf_graph *g)
{
    rf_graph_fail(g, rf_error(RF_ERR_UNSUPPORTED,
                              "the columns that full_matrices adds are not unique, so they have no "
                              "gradient; set it to false"));
}

/* ---- Solvers ---- */

/* da is the symmetric part of l'^-1 P l^-1, where P is the lower triangle of l' dl with its
 * diagonal halved. */
void rf_cholesky_gradient(rf_graph *g, const rf_grad_args *args)
{
    rf_value l = args->out[0];
    rf_value x = lower_half(g, inner(g, l, args->dy[0]));
    x = transposed(g, rf_triangular_solve(g, l, x, true, true));
    x = rf_triangular_solve(g, l, x, true, true);
    args->dx[0] = rf_scale(g, plus_transpose(g, x), 0.5);
}

/* For a x = b: db = a'^-1 dx, and da = -db x'. Returns da before any sum over the batch. */
static rf_value pass_to_system(rf_graph *g, const rf_grad_args *args, rf_value db)
{
    bool adjoint = ((const rf_factor_attrs *)args->attrs)->adjoint;
    rf_value x = args->out[0];
    if (args->wanted[1])
        args->dx[1] = rf_sum_to_shape_of(g, db, args->in[1]);
    if (!args->wanted[0])
        return RF_NONE;
    return rf_negative(g, adjoint ? outer(g, x, db) : outer(g, db, x));
}

void rf_solve_gradient(rf_graph *g, const rf_grad_args *args)
{
    const rf_factor_attrs *attrs = args->attrs;
    rf_value da = pass_to_system(g, args, rf_solve(g, args->in[0], args->dy[0], !attrs->adjoint));
    if (args->wanted[0])
        args->dx[0] = rf_sum_to_shape_of(g, da, args->in[0]);
}

void rf_triangular_solve_gradient(rf_graph *g, const rf_grad_args *args)
{
    const rf_factor_attrs *attrs = args->attrs;
    rf_value db = rf_triangular_solve(g, args->in[0], args->dy[0], attrs->lower, !attrs->adjoint);
    rf_value da = pass_to_system(g, args, db);
    if (args->wanted[0])
        args->dx[0] = rf_sum_to_shape_of(g, attrs->lower ? band(g, da, -1, 0) : band(g, da, 0, -1),
                                         args->in[0]);
}

/* For y = a^-1: da = -y' dy y'. */
void rf_inverse_gradient(rf_graph *g, const rf_grad_args *args)
{
    rf_value y = args->out[0], da = rf_negative(g, outer(g, inner(g, y, args->dy[0]), y));
    args->dx[0] = ((const rf_factor_attrs *)args->attrs)->adjoint ? transposed(g, da) : da;
}

/* factor a'^-1. */
static rf_value scaled_inverse_transpose(rf_graph *g, rf_value a, rf_value factor)
{
    factor = rf_expand_dims(g, rf_expand_dims(g, factor, -1), -1);
    return rf_multiply(g, factor, transposed(g, rf_inverse(g, a)));
}

void rf_determinant_gradient(rf_graph *g, const rf_grad_args *args)
{
    args->dx[0] =
        scaled_inverse_transpose(g, args->in[0], rf_multiply(g, args->dy[0], args->out[0]));
}

void rf_log_determinant_gradient(rf_graph *g, const rf_grad_args *args)
{
    if (rf_value_is_valid(args->dy[1]))
        args->dx[0] = scaled_inverse_transpose(g, args->in[0], args->dy[1]);
}

/* ---- Orthogonal factors ---- */

/* With B = q' dq - dr r', and u the square at r's left:
 * da = q dr + (q (lower triangle of B - B') + dq - q q' dq) u'^-1, padded with zeros at the right.
 */
void rf_qr_gradient(rf_graph *g, const rf_grad_args *args)
{
    if (((const rf_factor_attrs *)args->attrs)->full_matrices &&
        !is_shorter_axis(args->in[0], -2)) {
        refuse_full_matrices(g);
        return;
    }
    const rf_value *dy = rf_all_output_gradients(g, args);
    if (!dy)
        return;
    rf_value q = args->out[0], r = args->out[1], dq = dy[0], dr = dy[1];
    rf_value within = inner(g, q, dq), b = rf_subtract(g, within, outer(g, dr, r));
    rf_value skew = band(g, rf_subtract(g, b, transposed(g, b)), -1, 0);
    rf_value x = rf_add(g, dq, rf_matmul(g, q, rf_subtract(g, skew, within)));
    rf_value left = band(g, rf_ones_like(g, r), 0, 0), u = outer(g, r, left);
    x = rf_triangular_solve(g, u, transposed(g, x), false, false);
    rf_value padded = inner(g, x, left);
    args->dx[0] = rf_add(g, rf_matmul(g, q, dr), padded);
}

/* What du adds to da, without the last factor v': u (J + J') S + (du - u u' du) S^-1, where
 * J = F o (u' du) for the squares of s. A square u leaves only rounding errors in the second term,
 * which a tiny s would magnify. */
static rf_value singular_vectors_term(rf_graph *g, rf_value s, rf_value u, rf_value du,
                                      bool is_square)
{
    rf_value within = inner(g, u, du), j = divide_by_gaps(g, within, rf_square(g, s));
    rf_value term = rf_matmul(g, u, scale_columns(g, plus_transpose(g, j), s));
    if (is_square)
        return term;
    rf_value outside = rf_subtract(g, du, rf_matmul(g, u, within));
    return rf_add(g, term, divide_or_zero(g, outside, rf_expand_dims(g, s, -2)));
}

/* da = u diag(ds) v', plus a term for du, and its mirror image for dv. */
void rf_svd_gradient(rf_graph *g, const rf_grad_args *args)
{
    const rf_factor_attrs *attrs = args->attrs;
    rf_value a = args->in[0], s = args->out[0], u = args->out[1], v = args->out[2], da = RF_NONE;
    bool has_du = attrs->compute_uv && rf_value_is_valid(args->dy[1]);
    bool has_dv = attrs->compute_uv && rf_value_is_valid(args->dy[2]);
    bool square_u = is_shorter_axis(a, -2), square_v = is_shorter_axis(a, -1);
    bool may_have_more = attrs->full_matrices && !(square_u && square_v);
    if (may_have_more && (has_du || has_dv)) {
        refuse_full_matrices(g);
        return;
    }
    if (may_have_more || !attrs->compute_uv)
        (void)rf_svd(g, a, &u, &v);
    if (rf_value_is_valid(args->dy[0]))
        da = scale_columns(g, u, args->dy[0]);
    if (has_du)
        da = add_to(g, da, singular_vectors_term(g, s, u, args->dy[1], square_u));
    if (rf_value_is_valid(da))
        da = outer(g, da, v);
    if (has_dv)
        da = add_to(g, da, outer(g, u, singular_vectors_term(g, s, v, args->dy[2], square_v)));
    args->dx[0] = da;
}

/* v (diag(de) + F o (v' dv)) v', folded into the lower triangle, which is all that the op reads. */
void rf_eigh_gradient(rf_graph *g, const rf_grad_args *args)
{
    bool has_vectors = ((const rf_factor_attrs *)args->attrs)->compute_v;
    rf_value e = args->out[0], v = args->out[1], x = RF_NONE;
    if (!has_vectors)
        (void)rf_eigh(g, args->in[0], &v);
    if (rf_value_is_valid(args->dy[0]))
        x = scale_columns(g, v, args->dy[0]);
    if (has_vectors && rf_value_is_valid(args->dy[1]))
        x = add_to(g, x, rf_matmul(g, v, divide_by_gaps(g, inner(g, v, args->dy[1]), e)));
    if (rf_value_is_valid(x))
        args->dx[0] = lower_half(g, plus_transpose(g, outer(g, x, v)));
}
