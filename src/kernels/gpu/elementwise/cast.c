#include "kernels/gpu/elementwise/cast.h"

#include "kernels/common/bfloat16.h"

/* Each converts an expression in i. */
#define TO_FLOATS(...)                                                             \
    RF_GPU_FOR_FLOATS(p->to, RF_EACH_ELEMENT (i, p->count)((element *)p->out)[i] = \
                                 (element)(__VA_ARGS__))

#define TO_INTEGERS(...)          \
    RF_EACH_ELEMENT (i, p->count) \
    rf_gpu_store_integer(p->to, p->out, i, (uint64_t)(__VA_ARGS__))

RF_GPU_FUNCTION int64_t highest_of(unsigned dtype)
{
    return dtype == RF_GPU_INT64   ? INT64_MAX
           : dtype == RF_GPU_INT32 ? INT32_MAX
           : dtype == RF_GPU_INT16 ? INT16_MAX
           : dtype == RF_GPU_INT8  ? INT8_MAX
                                   : UINT8_MAX;
}

RF_GPU_FUNCTION void floats_to_integers(const rf_gpu_cast_params *p, const rf_gpu_block *block)
{
    int64_t high = highest_of(p->to), low = p->to == RF_GPU_UINT8 ? 0 : -high - 1;
    RF_GPU_FOR_FLOATS(p->from, {
        const element *x = (const element *)p->x;
        TO_INTEGERS(p->to == RF_GPU_BOOL    ? x[i] != 0
                    : x[i] >= (element)high ? high
                    : x[i] <= (element)low  ? low
                    : isnan(x[i])           ? 0
                                            : (int64_t)x[i]);
    });
}

RF_GPU_KERNEL(rf_gpu_cast, rf_gpu_cast_params)
{
    if (rf_gpu_is_float(p->from) && !rf_gpu_is_float(p->to))
        floats_to_integers(p, block);
    else if (p->from == RF_GPU_FLOAT32)
        TO_FLOATS(((const float *)p->x)[i]);
    else if (p->from == RF_GPU_FLOAT64)
        TO_FLOATS(((const double *)p->x)[i]);
    else if (p->from == RF_GPU_UINT8 && rf_gpu_is_float(p->to)) /* images have their own loop */
        TO_FLOATS(((const uint8_t *)p->x)[i]);
    else if (rf_gpu_is_float(p->to))
        TO_FLOATS(rf_gpu_load_integer(p->from, p->x, i));
    else if (p->to == RF_GPU_BOOL)
        TO_INTEGERS(rf_gpu_load_integer(p->from, p->x, i) != 0);
    else
        TO_INTEGERS(rf_gpu_load_integer(p->from, p->x, i));
}

RF_GPU_KERNEL(rf_gpu_cast_bfloat16, rf_gpu_cast_params)
{
    const uint32_t *wide = (const uint32_t *)p->x;
    if (p->from == RF_GPU_INT16)
        RF_EACH_ELEMENT (i, p->count)
            ((uint32_t *)p->out)[i] = (uint32_t)((const uint16_t *)p->x)[i] << 16;
    else if (p->to == RF_GPU_INT16)
        RF_EACH_ELEMENT (i, p->count)
            ((uint16_t *)p->out)[i] = (uint16_t)(rf_bfloat16_rounded(wide[i]) >> 16);
    else
        RF_EACH_ELEMENT (i, p->count)
            ((uint32_t *)p->out)[i] = rf_bfloat16_rounded(wide[i]) & 0xffff0000U;
}
