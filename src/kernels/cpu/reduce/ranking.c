#include "kernels/cpu/reduce/ranking.h"

#include <math.h>
#include <string.h>

#include "kernels/cpu/dtypes.h"

void rf_rows_in_top_k(const rf_tensor *scores, const rf_tensor *labels, int64_t k, uint8_t *out)
{
    size_t rows = (size_t)scores->shape.dims[0], classes = (size_t)scores->shape.dims[1];
    RF_FOR_FLOATS(scores->dtype, {
        for (size_t r = 0; r < rows; r++) {
            const element *row = (const element *)scores->data + r * classes;
            element own = row[rf_tensor_int(labels, r)];
            int64_t higher = 0, non_finite = 0;
            for (size_t c = 0; c < classes; c++) {
                higher += row[c] > own;
                non_finite += !isfinite(row[c]);
            }
            out[r] = higher < k && !non_finite;
        }
    });
}

/* Keys compare as their scores do. */
static uint64_t key_of(double score)
{
    uint64_t bits;
    score += 0.0; /* makes -0 into 0 */
    memcpy(&bits, &score, sizeof bits);
    return bits >> 63 ? ~bits : bits | UINT64_C(1) << 63;
}

/* A radix sort, since qsort() may allocate. Skips the bytes in which all keys agree. */
void rf_sort_keys(uint64_t *keys, size_t count, uint64_t *spare)
{
    for (int shift = 0; count && shift < 64; shift += 8) {
        size_t starts[UINT8_MAX + 2] = { 0 };
        for (size_t i = 0; i < count; i++)
            starts[(uint8_t)(keys[i] >> shift) + 1]++;
        if (starts[(uint8_t)(keys[0] >> shift) + 1] == count)
            continue;
        for (size_t digit = 1; digit <= UINT8_MAX; digit++)
            starts[digit] += starts[digit - 1];
        for (size_t i = 0; i < count; i++)
            spare[starts[(uint8_t)(keys[i] >> shift)]++] = keys[i];
        memcpy(keys, spare, count * sizeof *keys);
    }
}

double rf_area_under_roc(const rf_tensor *scores, const uint8_t *positive, uint64_t *scratch)
{
    size_t count = rf_tensor_count(scores), negatives = 0, positives = 0;
    uint64_t *keys = scratch; /* the negatives', and then the positives' */
    RF_FOR_FLOATS(scores->dtype, {
        const element *score = scores->data;
        for (size_t i = 0; i < count; i++) {
            if (isnan(score[i]))
                return NAN;
            keys[positive[i] ? count - ++positives : negatives++] = key_of(score[i]);
        }
    });
    if (!negatives || !positives)
        return NAN;
    rf_sort_keys(keys, negatives, scratch + count);
    rf_sort_keys(keys + negatives, positives, scratch + count);

    long double half_wins = 0; /* exact up to 2^64 */
    for (size_t i = negatives, below = 0, not_above = 0; i < count; i++) {
        while (below < negatives && keys[below] < keys[i])
            below++;
        while (not_above < negatives && keys[not_above] <= keys[i])
            not_above++;
        half_wins += below + not_above;
    }
    return (double)(half_wins / 2 / negatives / positives);
}
