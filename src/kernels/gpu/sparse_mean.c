#include "kernels/gpu/sparse_mean.h"

RF_GPU_KERNEL(rf_gpu_sparse_mean, rf_gpu_sparse_mean_params)
{
    RF_GPU_FOR_FLOATS(
        p->dtype, RF_EACH_ELEMENT (i, p->count) {
            rf_gpu_division at = rf_gpu_divide(i, p->width);
            element sum = (element)-0.0; /* which leaves the first term as it is */
            for (size_t k = p->starts[at.quotient], end = p->starts[at.quotient + 1]; k < end;
                 k++) {
                rf_gpu_scaled_row term = p->terms[p->order[k]];
                sum += (element)term.scale * ((const element *)term.data)[at.rest];
            }
            ((element *)p->sums[at.quotient])[at.rest] = sum;
        });
}
