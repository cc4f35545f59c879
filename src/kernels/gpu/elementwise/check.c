#include "kernels/gpu/elementwise/check.h"

RF_GPU_FUNCTION void refuse(const rf_gpu_check_params *p, const rf_gpu_block *block, size_t i,
                            double value)
{
    int64_t tag = p->tag && fabs(*p->tag) < (double)INT64_MAX ? (int64_t)*p->tag : 0;
    rf_gpu_fault fault = { (int64_t)i, tag, value };
    rf_gpu_raise(&block->faults, fault);
}

RF_GPU_KERNEL(rf_gpu_check, rf_gpu_check_params)
{
    RF_GPU_FOR_FLOATS(
        p->dtype, RF_EACH_ELEMENT (i, p->count) {
            element x = ((const element *)p->x)[i];
            if (!isfinite(x))
                refuse(p, block, i, x);
        });
    if (p->dtype == RF_GPU_BOOL)
        RF_EACH_ELEMENT (i, p->count)
            if (!((const uint8_t *)p->x)[i])
                refuse(p, block, i, 0);
}
