#include "kernels/cpu/linalg/batch.h"

#include "base/threads.h"
#include "kernels/cpu/copy.h"
#include "kernels/cpu/foreign.h"
#include "kernels/cpu/gemm/gemm.h"

#define ELEMENTS_PER_THREAD 1024 /* that are worth waking one for */

/* A thread's share of the scratch starts with this, and goes on with its workspace. */
typedef struct {
    _Alignas(RF_ALIGNMENT) rf_linalg_outcome outcome;
    size_t matrix;
} verdict;

typedef struct {
    const rf_linalg_batch *batch;
    size_t matrices, shares, share_bytes;
    char *scratch;
} division;

/* The last `rank` axes of x, for matrix `index` of the batch. */
static rf_tensor element_of(const rf_tensor *x, int rank, rf_shape axes, size_t index)
{
    if (!x->dtype)
        return *x;
    rf_tensor one = { x->dtype, { rank, { 0 } }, x->data };
    for (int i = 0; i < rank; i++)
        one.shape.dims[i] = x->shape.dims[x->shape.rank - rank + i];
    rf_strided all = rf_strided_broadcast(x, axes.rank + rank);
    for (int i = axes.rank - 1; i >= 0 && index && one.data; i--) {
        one.data = (char *)one.data + (ptrdiff_t)index % axes.dims[i] * all.strides[i];
        index /= (size_t)axes.dims[i];
    }
    return one;
}

static rf_linalg_problem problem_at(const rf_linalg_batch *batch, size_t index)
{
    const rf_linalg_problem *all = &batch->all;
    rf_linalg_problem one = *all;
    one.a = element_of(&all->a, 2, batch->axes, index);
    one.b = element_of(&all->b, 2, batch->axes, index);
    for (size_t i = 0; i < RF_LENGTH(one.out); i++)
        one.out[i] =
            element_of(&all->out[i], all->out[i].shape.rank - batch->axes.rank, batch->axes, index);
    return one;
}

static division divide(const rf_linalg_batch *batch, void *scratch)
{
    rf_linalg_problem first = problem_at(batch, 0);
    rf_workspace needed = { NULL, sizeof(verdict) };
    (void)batch->routine(&first, &needed);
    size_t matrices = (size_t)rf_shape_count(batch->axes);
    size_t worthwhile = 1 + matrices * rf_tensor_count(&first.a) / ELEMENTS_PER_THREAD;
    size_t shares = RF_MIN(RF_MIN((size_t)batch->threads, worthwhile), matrices);
    return (division){ batch, matrices, shares, needed.used, scratch };
}

static verdict *verdict_of(const division *d, size_t share)
{
    return (verdict *)(d->scratch + share * d->share_bytes);
}

static void run_share(const void *context, size_t share)
{
    const division *d = context;
    verdict *v = verdict_of(d, share);
    *v = (verdict){ RF_LINALG_DONE, 0 };
    rf_foreign_call call;
    rf_foreign_call_begin(&call, false);
    size_t end = (share + 1) * d->matrices / d->shares;
    for (size_t i = share * d->matrices / d->shares; i < end && v->outcome == RF_LINALG_DONE; i++) {
        rf_linalg_problem problem = problem_at(d->batch, i);
        *v = (verdict){ d->batch->routine(&problem, &(rf_workspace){ (char *)(v + 1), 0 }), i };
    }
    rf_foreign_call_end(&call);
}

size_t rf_linalg_batch_scratch(const rf_linalg_batch *batch)
{
    division d = divide(batch, NULL);
    return d.shares * d.share_bytes;
}

rf_status rf_linalg_batch_run(const rf_linalg_batch *batch, void *scratch)
{
    static const char *const faults[] = {
        [RF_LINALG_NOT_FINITE] = "holds a NaN or an infinity",
        [RF_LINALG_INDEFINITE] = "is not positive definite",
        [RF_LINALG_SINGULAR] =
            "is singular, or too nearly so for a digit of the result to be right",
        [RF_LINALG_NOT_CONVERGED] = "is one for which LAPACK's iteration does not converge",
    };
    rf_gemm_set_up();
    division d = divide(batch, scratch);
    rf_parallel_for(batch->threads, d.shares, run_share, &d);
    for (size_t share = 0; share < d.shares; share++) {
        const verdict *v = verdict_of(&d, share);
        if (v->outcome == RF_LINALG_DONE)
            continue;
        return batch->axes.rank ? rf_error(RF_ERR_NUMERIC, "matrix %zu of the batch %s", v->matrix,
                                           faults[v->outcome])
                                : rf_error(RF_ERR_NUMERIC, "the matrix %s", faults[v->outcome]);
    }
    return RF_OK;
}
