/* Numbers come in groups of 128 bits: four of a 32-bit dtype, or two of a 64-bit one. */
#include "kernels/random.h"

#include <math.h>
#include <string.h>

#include "base/status.h"
#include "kernels/blocks.h"
#include "kernels/philox.h"

#define BLOCK_ELEMENTS 4096
#define SMALLEST_UNIFORM 1e-7 /* keeps Box and Muller's logarithm finite */

/* A truncated normal may need any number of samples, so each element has this many 32-bit words set
 * aside. */
#define WORDS_PER_TRUNCATED 256

typedef union {
    float f32[4];
    double f64[2];
    uint32_t u32[4];
    uint64_t u64[2];
} group;

static group random_bits(const rf_random_sequence *sequence, uint64_t sample)
{
    uint64_t low = sequence->skip + sample, high = sequence->seed2 + (low < sample);
    uint32_t counter[] = { (uint32_t)low, (uint32_t)(low >> 32), (uint32_t)high,
                           (uint32_t)(high >> 32) };
    uint32_t key[] = { (uint32_t)sequence->seed, (uint32_t)(sequence->seed >> 32) };
    group bits;
    rf_philox(counter, key, bits.u32);
    return bits;
}

static group uniform_group(const rf_random_sequence *sequence, uint64_t sample)
{
    group bits = random_bits(sequence, sample), out;
    const uint32_t *word = bits.u32;
    uint64_t low = (uint64_t)sequence->low, range = (uint64_t)sequence->high - low;
    for (size_t i = 0; sequence->dtype == RF_FLOAT32 && i < 4; i++)
        out.f32[i] = (float)(word[i] & 0x7FFFFF) * 0x1p-23F;
    for (size_t i = 0; sequence->dtype == RF_FLOAT64 && i < 2; i++)
        out.f64[i] = (double)((int64_t)(word[2 * i] & 0xFFFFF) << 32 | word[2 * i + 1]) * 0x1p-52;
    for (size_t i = 0; sequence->dtype == RF_INT32 && i < 4; i++)
        out.u32[i] = (uint32_t)low + word[i] % (uint32_t)range;
    for (size_t i = 0; sequence->dtype == RF_INT64 && i < 2; i++)
        out.u64[i] = low + ((uint64_t)word[2 * i + 1] << 32 | word[2 * i]) % range;
    return out;
}

/* Box and Muller's transform of each pair of uniforms. */
static group normal_group(const rf_random_sequence *sequence, uint64_t sample)
{
    group uniform = uniform_group(sequence, sample), out;
    if (sequence->dtype == RF_FLOAT64) {
        double radius = sqrt(-2 * log(fmax(uniform.f64[0], SMALLEST_UNIFORM)));
        double angle = 2 * M_PI * uniform.f64[1];
        return (group){ .f64 = { sin(angle) * radius, cos(angle) * radius } };
    }
    for (size_t i = 0; i < 4; i += 2) {
        float radius = sqrtf(-2 * logf(fmaxf(uniform.f32[i], (float)SMALLEST_UNIFORM)));
        float angle = (float)(2 * M_PI * uniform.f32[i + 1]);
        out.f32[i] = sinf(angle) * radius;
        out.f32[i + 1] = cosf(angle) * radius;
    }
    return out;
}

static group truncated_group(const rf_random_sequence *sequence, uint64_t index)
{
    bool single = sequence->dtype == RF_FLOAT32;
    size_t length = single ? 4 : 2, filled = 0;
    group out = { .u64 = { 0, 0 } };
    for (uint64_t sample = index * length * WORDS_PER_TRUNCATED / 4; filled < length; sample++) {
        group normal = normal_group(sequence, sample);
        for (size_t i = 0; i < length && filled < length; i++) {
            if (single && fabsf(normal.f32[i]) < 2)
                out.f32[filled++] = normal.f32[i];
            else if (!single && fabs(normal.f64[i]) < 2)
                out.f64[filled++] = normal.f64[i];
        }
    }
    return out;
}

typedef struct {
    const rf_random_sequence *sequence;
    size_t first;
    char *out;
} fill_job;

static void fill_block(const void *context, size_t first, size_t count)
{
    static group (*const draw[])(const rf_random_sequence *, uint64_t) = {
        [RF_UNIFORM] = uniform_group,
        [RF_NORMAL] = normal_group,
        [RF_TRUNCATED_NORMAL] = truncated_group,
    };
    const fill_job *job = context;
    size_t size = rf_dtype_size(job->sequence->dtype);
    char *out = job->out + first * size;

    size_t start = (job->first + first) * size; /* in bytes of the whole sequence */
    for (size_t at = start, end = start + count * size; at < end;) {
        group numbers = draw[job->sequence->distribution](job->sequence, at / sizeof(group));
        size_t within = at % sizeof(group), bytes = RF_MIN(sizeof(group) - within, end - at);
        memcpy(out + (at - start), (const char *)&numbers + within, bytes);
        at += bytes;
    }
}

void rf_random_fill(const rf_random_sequence *sequence, size_t first, size_t count, void *out,
                    int threads)
{
    rf_for_blocks(threads, count, BLOCK_ELEMENTS, fill_block, &(fill_job){ sequence, first, out });
}
