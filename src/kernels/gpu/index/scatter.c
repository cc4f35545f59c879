#include "kernels/gpu/index/scatter.h"

/* A frequent id has a long chain of terms, so the loads of so many are under way at once. */
#define BATCH 8

RF_GPU_FUNCTION size_t term_at(const rf_gpu_scatter_params *p, rf_gpu_terms terms)
{
    return p->is_scalar ? 0 : rf_gpu_next_term(&p->rows, terms);
}

/* For x, which the table holds, and a term y. Integers are added and multiplied as `wrapping`. */
#define COMBINED(wrapping, y_is_nan)                                                \
    (p->function == RF_SCATTER_REPLACE    ? (wrapping)y                             \
     : p->function == RF_SCATTER_SUBTRACT ? (wrapping)x - (wrapping)y               \
     : p->function == RF_SCATTER_MULTIPLY ? (wrapping)x * (wrapping)y               \
     : p->function == RF_SCATTER_MINIMUM  ? (wrapping)(y < x || (y_is_nan) ? y : x) \
     : p->function == RF_SCATTER_MAXIMUM  ? (wrapping)(x < y || (y_is_nan) ? y : x) \
                                          : (wrapping)x + (wrapping)y)

RF_GPU_FUNCTION void scatter_integers(const rf_gpu_scatter_params *p, rf_gpu_terms terms)
{
    int64_t x =
        p->function == RF_SCATTER_SUM ? 0 : rf_gpu_load_integer(p->dtype, p->table, terms.target);
    RF_UNROLL(1)
    for (; terms.next < terms.end; terms.next++) {
        int64_t y = rf_gpu_load_integer(p->dtype, p->terms, term_at(p, terms));
        x = (int64_t)COMBINED(uint64_t, false);
    }
    rf_gpu_store_integer(p->dtype, p->table, terms.target, (uint64_t)x);
}

RF_GPU_KERNEL(rf_gpu_scatter, rf_gpu_scatter_params)
{
    size_t count = p->rows.count * p->rows.width.value;
    if (!rf_gpu_is_float(p->dtype))
        RF_EACH_ELEMENT (i, count)
            scatter_integers(p, rf_gpu_terms_of(&p->rows, i));
    RF_GPU_FOR_FLOATS(
        p->dtype, RF_EACH_ELEMENT (i, count) {
            rf_gpu_terms terms = rf_gpu_terms_of(&p->rows, i);
            element x = p->function == RF_SCATTER_SUM ? 0 : ((element *)p->table)[terms.target];
            RF_UNROLL(1)
            while (p->function == RF_SCATTER_SUM && terms.next + BATCH <= terms.end) {
                element batch[BATCH];
                for (int k = 0; k < BATCH; k++, terms.next++)
                    batch[k] = ((const element *)p->terms)[rf_gpu_next_term(&p->rows, terms)];
                for (int k = 0; k < BATCH; k++)
                    x += batch[k];
            }
            RF_UNROLL(1)
            for (; terms.next < terms.end; terms.next++) {
                element y = ((const element *)p->terms)[term_at(p, terms)];
                x = p->function == RF_SCATTER_DIVIDE ? x / y : COMBINED(element, isnan(y));
            }
            ((element *)p->table)[terms.target] = x;
        });
}
