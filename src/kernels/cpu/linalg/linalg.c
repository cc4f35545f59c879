#include "kernels/cpu/linalg/linalg.h"

#include <complex.h>
#include <float.h>
#include <math.h>

#include "kernels/cpu/dtypes.h"
#include "kernels/cpu/linalg/lapack.h"

/* ---- Matrices as LAPACK wants them ---- */

typedef struct {
    double *data; /* column-major; a complex element is two of these */
    int rows, columns;
    int stride; /* between columns, which LAPACK wants positive even without rows */
    bool is_complex;
} matrix;

typedef enum {
    WHOLE,
    LOWER,
    UPPER
} part;

static void *take(rf_workspace *w, size_t count, size_t size)
{
    void *at = w->memory ? w->memory + w->used : NULL;
    w->used += rf_align(count * size);
    return at;
}

static matrix take_matrix(rf_workspace *w, bool is_complex, int64_t rows, int64_t columns)
{
    double *data = take(w, (size_t)(rows * columns), sizeof(double) * (is_complex ? 2 : 1));
    return (matrix){ data, (int)rows, (int)columns, (int)RF_MAX(rows, 1), is_complex };
}

static matrix take_like(rf_workspace *w, const rf_tensor *x)
{
    return take_matrix(w, rf_dtype_in(x->dtype, RF_COMPLEXES), x->shape.dims[0], x->shape.dims[1]);
}

/* LAPACK's `work`: the least that a routine needs, and room for its blocked algorithms. */
static matrix take_work(rf_workspace *w, matrix a, int64_t least)
{
    int64_t blocks = RF_MIN(64 * ((int64_t)a.rows + a.columns + 65), 1 << 24);
    return take_matrix(w, a.is_complex, least + blocks, 1);
}

static double complex get(matrix m, int row, int column)
{
    size_t at = (size_t)column * (size_t)m.stride + (size_t)row;
    return m.is_complex ? ((double complex *)m.data)[at] : m.data[at];
}

static void set(matrix m, int row, int column, double complex value)
{
    size_t at = (size_t)column * (size_t)m.stride + (size_t)row;
    if (m.is_complex)
        ((double complex *)m.data)[at] = value;
    else
        m.data[at] = creal(value);
}

static bool is_in(part kept, int row, int column)
{
    return kept == WHOLE || (kept == LOWER ? column <= row : column >= row);
}

/* Copies a part of x, or its adjoint, with zeros for the rest. Tells whether that is finite. */
static bool load(matrix to, const rf_tensor *x, part kept, bool adjoint)
{
    bool is_finite = true;
    RF_FOR_INEXACT(x->dtype, {
        const element *from = x->data;
        for (int i = 0; i < x->shape.dims[0]; i++)
            for (int j = 0; j < x->shape.dims[1]; j++, from++) {
                double complex value = is_in(kept, i, j) ? *from : 0;
                is_finite &= isfinite(creal(value)) && isfinite(cimag(value));
                set(to, adjoint ? j : i, adjoint ? i : j, adjoint ? conj(value) : value);
            }
    });
    return is_finite;
}

/* Fills x from the top left of `from`, or of its adjoint. A vector is one column. */
static void store(const rf_tensor *x, matrix from, part kept, bool adjoint)
{
    int64_t columns = x->shape.rank == 2 ? x->shape.dims[1] : 1;
    RF_FOR_INEXACT(x->dtype, {
        element *to = x->data;
        for (int i = 0; i < x->shape.dims[0]; i++)
            for (int j = 0; j < columns; j++)
                *to++ = (element)(!is_in(kept, i, j) ? 0
                                  : adjoint          ? conj(get(from, j, i))
                                                     : get(from, i, j));
    });
}

static void store_scalar(const rf_tensor *x, double complex value)
{
    RF_FOR_INEXACT(x->dtype, *(element *)x->data = (element)value);
}

static void set_identity(matrix m)
{
    for (int j = 0; j < m.columns; j++)
        for (int i = 0; i < m.rows; i++)
            set(m, i, j, i == j);
}

/* Either list of factors may be NULL. */
static void scale(matrix m, const double *by_row, const double *by_column)
{
    for (int j = 0; j < m.columns; j++)
        for (int i = 0; i < m.rows; i++)
            set(m, i, j, get(m, i, j) * (by_row ? by_row[i] : 1) * (by_column ? by_column[j] : 1));
}

/* ---- Solvers ---- */

rf_linalg_outcome rf_linalg_cholesky(const rf_linalg_problem *p, rf_workspace *w)
{
    matrix a = take_like(w, &p->a);
    if (!w->memory)
        return RF_LINALG_DONE;
    if (!load(a, &p->a, LOWER, false))
        return RF_LINALG_NOT_FINITE;
    int info = 0;
    (a.is_complex ? zpotrf_ : dpotrf_)("L", &a.rows, a.data, &a.stride, &info, 1);
    store(&p->out[0], a, LOWER, false);
    return info ? RF_LINALG_INDEFINITE : RF_LINALG_DONE;
}

rf_linalg_outcome rf_linalg_triangular_solve(const rf_linalg_problem *p, rf_workspace *w)
{
    matrix a = take_like(w, &p->a), x = take_like(w, &p->b);
    if (!w->memory)
        return RF_LINALG_DONE;
    if (!load(a, &p->a, p->lower ? LOWER : UPPER, p->adjoint))
        return RF_LINALG_NOT_FINITE;
    for (int i = 0; i < a.rows; i++)
        if (get(a, i, i) == 0)
            return RF_LINALG_SINGULAR;
    (void)load(x, &p->b, WHOLE, false);
    int info = 0;
    (a.is_complex ? ztrtrs_ : dtrtrs_)(p->lower != p->adjoint ? "L" : "U", "N", "N", &a.rows,
                                       &x.columns, a.data, &a.stride, x.data, &x.stride, &info, 1,
                                       1, 1);
    store(&p->out[0], x, WHOLE, false);
    return info ? RF_LINALG_SINGULAR : RF_LINALG_DONE;
}

/* Rounding seldom leaves a singular matrix with a pivot of exactly 0, so this goes by the condition
 * number. Rows and columns are first scaled by powers of 2, so that their units do not count:
 * (R a C) y = R b, and x = C y. */
rf_linalg_outcome rf_linalg_solve(const rf_linalg_problem *p, rf_workspace *w)
{
    matrix a = take_like(w, &p->a), x = take_like(w, &p->out[0]);
    int n = a.rows, info = 0;
    int *pivots = take(w, (size_t)n, sizeof *pivots);
    double *r = take(w, (size_t)n, sizeof *r), *c = take(w, (size_t)n, sizeof *c);
    double *work = take(w, 4 * (size_t)n, sizeof *work);
    double *more_work = take(w, 2 * (size_t)n, sizeof *more_work);
    if (!w->memory || !n)
        return RF_LINALG_DONE;
    if (!load(a, &p->a, WHOLE, p->adjoint))
        return RF_LINALG_NOT_FINITE;

    double unused[3], reciprocal_condition = 0;
    (a.is_complex ? zgeequb_ : dgeequb_)(&n, &n, a.data, &n, r, c, &unused[0], &unused[1],
                                         &unused[2], &info);
    if (info)
        return RF_LINALG_SINGULAR;
    scale(a, r, c);
    double norm = (a.is_complex ? zlange_ : dlange_)("1", &n, &n, a.data, &n, work, 1);
    (a.is_complex ? zgetrf_ : dgetrf_)(&n, &n, a.data, &n, pivots, &info);
    if (info)
        return RF_LINALG_SINGULAR;
    (a.is_complex ? zgecon_ : dgecon_)("1", &n, a.data, &n, &norm, &reciprocal_condition, work,
                                       more_work, &info, 1);
    if (!(reciprocal_condition >= DBL_EPSILON / 2))
        return RF_LINALG_SINGULAR;

    if (p->b.dtype)
        (void)load(x, &p->b, WHOLE, false);
    else
        set_identity(x);
    scale(x, r, NULL);
    (a.is_complex ? zgetrs_ : dgetrs_)("N", &n, &x.columns, a.data, &n, pivots, x.data, &n, &info,
                                       1);
    scale(x, c, NULL);
    store(&p->out[0], x, WHOLE, false);
    return RF_LINALG_DONE;
}

rf_linalg_outcome rf_linalg_inverse(const rf_linalg_problem *p, rf_workspace *w)
{
    return rf_linalg_solve(p, w); /* whose b is then the identity */
}

/* ---- Determinants ---- */

/* fraction * 2^exponent, which a product of many pivots neither overflows nor underflows. */
typedef struct {
    double complex fraction;
    int exponent;
} wide_number;

static double complex times_power_of_2(double complex value, int exponent)
{
    return __builtin_complex(ldexp(creal(value), exponent), ldexp(cimag(value), exponent));
}

static rf_linalg_outcome multiply_pivots(const rf_linalg_problem *p, rf_workspace *w,
                                         wide_number *product)
{
    matrix a = take_like(w, &p->a);
    int *pivots = take(w, (size_t)a.rows, sizeof *pivots), info = 0;
    if (!w->memory)
        return RF_LINALG_DONE;
    if (!load(a, &p->a, WHOLE, false))
        return RF_LINALG_NOT_FINITE;
    (a.is_complex ? zgetrf_ : dgetrf_)(&a.rows, &a.rows, a.data, &a.stride, pivots, &info);
    product->fraction = info ? 0 : 1;
    for (int i = 0; i < a.rows && !info; i++) {
        int exponent;
        product->fraction *= pivots[i] == i + 1 ? get(a, i, i) : -get(a, i, i);
        (void)frexp(cabs(product->fraction), &exponent);
        product->fraction = times_power_of_2(product->fraction, -exponent);
        product->exponent += exponent;
    }
    return RF_LINALG_DONE;
}

rf_linalg_outcome rf_linalg_determinant(const rf_linalg_problem *p, rf_workspace *w)
{
    wide_number product = { 0 };
    rf_linalg_outcome outcome = multiply_pivots(p, w, &product);
    if (w->memory)
        store_scalar(&p->out[0], times_power_of_2(product.fraction, product.exponent));
    return outcome;
}

rf_linalg_outcome rf_linalg_log_determinant(const rf_linalg_problem *p, rf_workspace *w)
{
    wide_number product = { 0 };
    rf_linalg_outcome outcome = multiply_pivots(p, w, &product);
    double magnitude = cabs(product.fraction);
    if (w->memory) {
        store_scalar(&p->out[0], magnitude > 0 ? product.fraction / magnitude : 0);
        store_scalar(&p->out[1], log(magnitude) + product.exponent * M_LN2);
    }
    return outcome;
}

/* ---- Orthogonal factors ---- */

rf_linalg_outcome rf_linalg_qr(const rf_linalg_problem *p, rf_workspace *w)
{
    int m = (int)p->a.shape.dims[0], n = (int)p->a.shape.dims[1], k = RF_MIN(m, n), info = 0;
    int q_columns = (int)p->out[0].shape.dims[1];
    /* It holds a, then r above the reflectors, and then q. */
    matrix a = take_matrix(w, rf_dtype_in(p->a.dtype, RF_COMPLEXES), m, RF_MAX(n, q_columns));
    matrix tau = take_matrix(w, a.is_complex, k, 1), work = take_work(w, a, a.columns);
    if (!w->memory)
        return RF_LINALG_DONE;
    if (!load(a, &p->a, WHOLE, false))
        return RF_LINALG_NOT_FINITE;
    (a.is_complex ? zgeqrf_ : dgeqrf_)(&m, &n, a.data, &a.stride, tau.data, work.data, &work.rows,
                                       &info);
    store(&p->out[1], a, UPPER, false);
    (a.is_complex ? zungqr_ : dorgqr_)(&m, &q_columns, &k, a.data, &a.stride, tau.data, work.data,
                                       &work.rows, &info);
    store(&p->out[0], a, WHOLE, false);
    return RF_LINALG_DONE;
}

rf_linalg_outcome rf_linalg_svd(const rf_linalg_problem *p, rf_workspace *w)
{
    matrix a = take_like(w, &p->a);
    int64_t k = RF_MIN(a.rows, a.columns), longer = RF_MAX(a.rows, a.columns);
    int64_t for_vectors = p->vectors ? k : 0;
    matrix s = take_matrix(w, false, k, 1);
    matrix u = take_matrix(w, a.is_complex, a.rows, p->vectors ? p->out[1].shape.dims[1] : 0);
    matrix vt = take_matrix(w, a.is_complex, p->vectors ? p->out[2].shape.dims[1] : 0, a.columns);
    matrix work = take_work(w, a, 4 * k * for_vectors + 10 * k + longer);
    int64_t reals = a.is_complex ? (3 * k + 2 * longer) * for_vectors + 7 * k : 0;
    double *real_work = take(w, (size_t)reals, sizeof *real_work);
    int *int_work = take(w, 8 * (size_t)k, sizeof *int_work), info = 0;
    if (!w->memory)
        return RF_LINALG_DONE;
    if (!load(a, &p->a, WHOLE, false))
        return RF_LINALG_NOT_FINITE;

    const char *job = !p->vectors ? "N" : u.columns > k || vt.rows > k ? "A" : "S";
    if (!k) {
        set_identity(u);
        set_identity(vt);
    } else if (a.is_complex) {
        zgesdd_(job, &a.rows, &a.columns, a.data, &a.stride, s.data, u.data, &u.stride, vt.data,
                &vt.stride, work.data, &work.rows, real_work, int_work, &info, 1);
    } else {
        dgesdd_(job, &a.rows, &a.columns, a.data, &a.stride, s.data, u.data, &u.stride, vt.data,
                &vt.stride, work.data, &work.rows, int_work, &info, 1);
    }
    store(&p->out[0], s, WHOLE, false);
    if (p->vectors) {
        store(&p->out[1], u, WHOLE, false);
        store(&p->out[2], vt, WHOLE, true);
    }
    return info ? RF_LINALG_NOT_CONVERGED : RF_LINALG_DONE;
}

rf_linalg_outcome rf_linalg_eigh(const rf_linalg_problem *p, rf_workspace *w)
{
    matrix a = take_like(w, &p->a), e = take_matrix(w, false, a.rows, 1);
    int n = a.rows, least = 1 + 6 * n + (p->vectors ? 2 * n * n : 0), ints = 3 + 5 * n, info = 0;
    matrix work = take_work(w, a, least);
    double *real_work = take(w, a.is_complex ? (size_t)least : 0, sizeof *real_work);
    int *int_work = take(w, (size_t)ints, sizeof *int_work);
    if (!w->memory)
        return RF_LINALG_DONE;
    if (!load(a, &p->a, LOWER, false))
        return RF_LINALG_NOT_FINITE;

    const char *job = p->vectors ? "V" : "N";
    if (a.is_complex)
        zheevd_(job, "L", &n, a.data, &a.stride, e.data, work.data, &work.rows, real_work, &least,
                int_work, &ints, &info, 1, 1);
    else
        dsyevd_(job, "L", &n, a.data, &a.stride, e.data, work.data, &work.rows, int_work, &ints,
                &info, 1, 1);
    store(&p->out[0], e, WHOLE, false);
    if (p->vectors)
        store(&p->out[1], a, WHOLE, false);
    return info ? RF_LINALG_NOT_CONVERGED : RF_LINALG_DONE;
}
