#include "kernels/gpu/random.h"

#include "kernels/common/philox.h"

typedef union __attribute__((aligned(RF_GPU_SAMPLE_BYTES))) {
    float float32[4];
    double float64[2];
} sample;

RF_GPU_FUNCTION sample draw(unsigned dtype, const uint64_t seeds[3], size_t index)
{
    uint64_t low = seeds[2] + index;
    uint32_t bits[4];
    rf_philox_at(low, seeds[1] + (low < index), seeds[0], bits);
    sample drawn;
    if (dtype == RF_GPU_FLOAT32)
        for (int k = 0; k < 4; k++)
            drawn.float32[k] = rf_uniform_float(bits[k]);
    else
        for (int k = 0; k < 2; k++)
            drawn.float64[k] = rf_uniform_double(bits[2 * k], bits[2 * k + 1]);
    return drawn;
}

RF_GPU_KERNEL(rf_gpu_uniform, rf_gpu_uniform_params)
{
    RF_SHARED uint64_t seeds[3];
    RF_EACH_THREAD (t)
        if (t == 0 && p->counter) {
            seeds[0] = *(const uint64_t *)p->seeds;
            seeds[1] = p->counter[1];
            seeds[2] = p->counter[0];
        } else if (t == 0) {
            for (size_t k = 0; k < 2; k++)
                seeds[k] = (uint64_t)rf_gpu_load_integer(p->seed_dtype, p->seeds, k);
            seeds[2] = p->is_stateless ? 0 : ((const uint64_t *)p->seeds)[2];
            if (p->is_stateless)
                rf_philox_scramble(&seeds[0], &seeds[1]);
        }
    RF_GPU_FOR_FLOATS(p->dtype, {
        const size_t length = sizeof(sample) / sizeof(element), before = p->first % length;
        bool is_aligned = !before && (uintptr_t)p->out % sizeof(sample) == 0;
        RF_EACH_ELEMENT (i, (before + p->count + length - 1) / length) {
            sample drawn = draw(p->dtype, seeds, p->first / length + i);
            if (is_aligned && (i + 1) * length <= p->count) {
                ((sample *)p->out)[i] = drawn;
                continue;
            }
            for (size_t k = 0; k < length; k++) {
                size_t at = i * length + k - before; /* wraps, if it comes before the first */
                if (at < p->count)
                    ((element *)p->out)[at] = ((const element *)&drawn)[k];
            }
        }
    });
}
