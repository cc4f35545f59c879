#include "kernels/gpu/reduce/reduce.h"

/* What one thread combines: every step-th term from `first` on. */
typedef struct {
    bool exists;
    size_t start; /* the output's first term, in x */
    size_t first, step;
    size_t result; /* its place in `out` */
} share;

RF_GPU_FUNCTION share share_of(const rf_gpu_reduce_params *p, const rf_gpu_block *block, int t)
{
    rf_gpu_division split = rf_gpu_divide(block->index, p->tiles);
    size_t output = rf_gpu_group_of(p->groups, split.rest, t), size = (size_t)p->groups.size;
    share own = {
        output < p->outputs.count,
        (size_t)rf_gpu_locate(&p->outputs, output).of[0],
        split.quotient * size + (size_t)rf_gpu_member_of(p->groups, t),
        p->splits * size,
        output * p->splits + split.quotient,
    };
    return own;
}

/* ---- Values ---- */

/* Loads so many terms before it uses any, to have them all under way at once. */
#define BATCH 4

/* Leaves each group's result in `partial`. `load` is an expression in `at`, and the last argument
 * is one in `a` and `b`. */
#define COMBINE_TERMS(identity, load, ...)                                            \
    do {                                                                              \
        RF_EACH_THREAD (t) {                                                          \
            share own = share_of(p, block, t);                                        \
            size_t term = own.first, end = own.exists ? p->terms.count : 0;           \
            size_t stride = (size_t)p->terms.axes[0].strides.of[0];                   \
            element a = (identity);                                                   \
            RF_UNROLL(1)                                                              \
            for (; p->terms.rank == 1 && term + (BATCH - 1) * own.step < end;) {      \
                element batch[BATCH];                                                 \
                for (int k = 0; k < BATCH; k++, term += own.step) {                   \
                    size_t at = own.start + term * stride;                            \
                    batch[k] = (load);                                                \
                }                                                                     \
                for (int k = 0; k < BATCH; k++) {                                     \
                    element b = batch[k];                                             \
                    a = (__VA_ARGS__);                                                \
                }                                                                     \
            }                                                                         \
            RF_UNROLL(1)                                                              \
            for (; term < end; term += own.step) {                                    \
                size_t at = own.start + (size_t)rf_gpu_locate(&p->terms, term).of[0]; \
                element b = (load);                                                   \
                a = (__VA_ARGS__);                                                    \
            }                                                                         \
            partial[t] = a;                                                           \
        }                                                                             \
        RF_COMBINE_GROUPS(p->groups, partial, __VA_ARGS__)                            \
    } while (0)

RF_GPU_FUNCTION int64_t combine_integers(rf_gpu_reduction reduction, int64_t a, int64_t b)
{
    if (reduction == RF_GPU_SUM)
        return (int64_t)((uint64_t)a + (uint64_t)b);
    if (reduction == RF_GPU_PRODUCT)
        return (int64_t)((uint64_t)a * (uint64_t)b);
    return (a < b) == (reduction == RF_GPU_MAX) ? b : a;
}

RF_GPU_FUNCTION void reduce_integers(const rf_gpu_reduce_params *p, const rf_gpu_block *block,
                                     int64_t *partial)
{
    typedef int64_t element;
    int64_t identity = p->reduction == RF_GPU_MAX   ? INT64_MIN
                       : p->reduction == RF_GPU_MIN ? INT64_MAX
                                                    : p->reduction == RF_GPU_PRODUCT;
    COMBINE_TERMS(identity, rf_gpu_load_integer(p->dtype, p->x, at),
                  combine_integers(p->reduction, a, b));
    RF_EACH_THREAD (t) {
        share own = share_of(p, block, t);
        if (own.exists && !rf_gpu_member_of(p->groups, t))
            rf_gpu_store_integer(p->out_dtype, p->out, own.result,
                                 (uint64_t)(partial[t] / (int64_t)p->divisor));
    }
}

RF_GPU_KERNEL(rf_gpu_reduce, rf_gpu_reduce_params)
{
    RF_SHARED rf_gpu_partials partials;
    if (!rf_gpu_is_float(p->dtype))
        reduce_integers(p, block, partials.int64);
    RF_GPU_FOR_FLOATS(p->dtype, {
        const element *x = (const element *)p->x;
        element *partial = (element *)&partials;
        if (p->reduction == RF_GPU_SUM) /* only -0 leaves every number as it is */
            COMBINE_TERMS((element)-0.0, x[at], a + b);
        else if (p->reduction == RF_GPU_SUM_OF_SQUARES)
            COMBINE_TERMS(0, x[at] * x[at], a + b);
        else if (p->reduction == RF_GPU_PRODUCT)
            COMBINE_TERMS(1, x[at], (a * b));
        else if (p->reduction == RF_GPU_MAX)
            COMBINE_TERMS(-INFINITY, x[at], a < b || isnan(b) ? b : a);
        else
            COMBINE_TERMS(INFINITY, x[at], b < a || isnan(b) ? b : a);
        RF_EACH_THREAD (t) {
            share own = share_of(p, block, t);
            if (own.exists && !rf_gpu_member_of(p->groups, t))
                ((element *)p->out)[own.result] = partial[t] / (element)p->divisor;
        }
    });
}

/* ---- Positions ---- */

/* An integer that orders as the float does whose bits these are, if they are sign-extended. */
RF_GPU_FUNCTION int64_t key_of_bits(int64_t bits, int64_t magnitude_mask)
{
    return bits < 0 ? -(bits & magnitude_mask) : bits;
}

/* A NaN gets the lowest key. */
RF_GPU_FUNCTION rf_gpu_candidate candidate_at(const rf_gpu_reduce_params *p, size_t at, size_t term)
{
    if (p->dtype == RF_GPU_CANDIDATES)
        return ((const rf_gpu_candidate *)p->x)[at];
    int64_t key, infinity = 0;
    if (p->dtype == RF_GPU_FLOAT32) {
        key = key_of_bits(((const int32_t *)p->x)[at], INT32_MAX);
        infinity = 0x7f800000;
    } else if (p->dtype == RF_GPU_FLOAT64) {
        key = key_of_bits(((const int64_t *)p->x)[at], INT64_MAX);
        infinity = 0x7ff0000000000000;
    } else {
        key = rf_gpu_load_integer(p->dtype, p->x, at);
    }
    rf_gpu_candidate candidate = { p->reduction == RF_GPU_ARG_MAX ? key : ~key, (int64_t)term };
    if (infinity && (key > infinity || key < -infinity))
        candidate.key = INT64_MIN;
    return candidate;
}

RF_GPU_FUNCTION rf_gpu_candidate better_of(rf_gpu_candidate a, rf_gpu_candidate b)
{
    return b.key > a.key || (b.key == a.key && b.position < a.position) ? b : a;
}

/* The terms lie along one axis. */
RF_GPU_KERNEL(rf_gpu_find, rf_gpu_reduce_params)
{
    typedef rf_gpu_candidate element;
    RF_SHARED rf_gpu_candidate partial[RF_BLOCK_THREADS];
    size_t stride = (size_t)p->terms.axes[0].strides.of[0];
    RF_EACH_THREAD (t) {
        share own = share_of(p, block, t);
        rf_gpu_candidate best = { INT64_MIN, INT64_MAX };
        for (size_t term = own.first; own.exists && term < p->terms.count; term += own.step)
            best = better_of(best, candidate_at(p, own.start + term * stride, term));
        partial[t] = best;
    }
    RF_COMBINE_GROUPS(p->groups, partial, better_of(a, b))
    RF_EACH_THREAD (t) {
        share own = share_of(p, block, t);
        bool stores = own.exists && !rf_gpu_member_of(p->groups, t);
        if (stores && p->out_dtype == RF_GPU_CANDIDATES)
            ((rf_gpu_candidate *)p->out)[own.result] = partial[t];
        else if (stores)
            rf_gpu_store_integer(p->out_dtype, p->out, own.result, (uint64_t)partial[t].position);
    }
}
