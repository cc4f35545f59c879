#include "kernels/cpu/reduce/histogram.h"

#include <float.h>
#include <math.h>
#include <string.h>

#include "kernels/cpu/elementwise/loops.h"
#include "kernels/cpu/vectorize.h"

#define BLOCK 2048 /* elements, which stay in the first-level cache for both passes */
#define LANES 8
#define TALLIES 8 /* so that equal neighbours do not wait for each other's increment */

/* No narrower than this share of the largest magnitude, so that edges differ even as floats. */
#define FINEST_POWER (-20)
#define SMALLEST_WIDTH 0x1p-1000

static double first_edge(const rf_histogram *h)
{
    return floor(h->min / h->width);
}

double rf_histogram_limit(const rf_histogram *h, size_t bucket)
{
    return (first_edge(h) + (double)bucket + 1) * h->width;
}

static double width_for(double min, double max)
{
    double largest = fmax(fmax(-min, max), SMALLEST_WIDTH);
    double width = fmax(ldexp(1, ilogb(largest) + FINEST_POWER), SMALLEST_WIDTH);
    while (floor(max / width) - floor(min / width) >= RF_HISTOGRAM_BUCKETS)
        width *= 2;
    return width;
}

/* Adds the buckets of `from`, which must fit. */
static void pour(rf_histogram *to, const rf_histogram *from)
{
    for (size_t i = 0; from->count > 0 && i < RF_HISTOGRAM_BUCKETS; i++) {
        if (from->buckets[i] == 0)
            continue;
        double inside = fmax((first_edge(from) + (double)i) * from->width, from->min);
        to->buckets[(size_t)(floor(inside / to->width) - first_edge(to))] += from->buckets[i];
    }
}

/* Takes in all of `more` but its buckets, and makes room for those. */
static void widen(rf_histogram *h, const rf_histogram *more)
{
    if (h->count == 0 || more->min < h->min || more->max > h->max) {
        const rf_histogram before = *h;
        h->min = h->count > 0 ? fmin(h->min, more->min) : more->min;
        h->max = h->count > 0 ? fmax(h->max, more->max) : more->max;
        h->width = width_for(h->min, h->max);
        memset(h->buckets, 0, sizeof h->buckets);
        pour(h, &before);
    }
    h->count += more->count;
    h->sum += more->sum;
    h->sum_squares += more->sum_squares;
}

void rf_histogram_merge(rf_histogram *h, const rf_histogram *other)
{
    if (other->count == 0)
        return;
    widen(h, other);
    pour(h, other);
}

/* ---- One block ---- */

typedef struct {
    double min[LANES], max[LANES], sum[LANES], squares[LANES];
} lane_totals;

static inline void take_in(lane_totals *totals, size_t lane, double x)
{
    totals->min[lane] = x < totals->min[lane] ? x : totals->min[lane];
    totals->max[lane] = x > totals->max[lane] ? x : totals->max[lane];
    totals->sum[lane] += x;
    totals->squares[lane] += x * x;
}

/* Sets all but the width and the buckets. */
RF_VECTORIZED static void measure(const double *x, size_t count, rf_histogram *out)
{
    lane_totals totals = { 0 };
    for (size_t lane = 0; lane < LANES; lane++) {
        totals.min[lane] = DBL_MAX;
        totals.max[lane] = -DBL_MAX;
    }
    size_t i = 0;
    for (; i + LANES <= count; i += LANES) {
#pragma GCC unroll 1 /* or GCC takes the lanes apart, and finds no vectors in them */
        for (size_t lane = 0; lane < LANES; lane++)
            take_in(&totals, lane, x[i + lane]);
    }
    for (; i < count; i++)
        take_in(&totals, i % LANES, x[i]);

    *out = (rf_histogram){ .count = (double)count, .min = DBL_MAX, .max = -DBL_MAX };
    for (size_t lane = 0; lane < LANES; lane++) {
        out->min = RF_MIN(out->min, totals.min[lane]);
        out->max = RF_MAX(out->max, totals.max[lane]);
        out->sum += totals.sum[lane];
        out->sum_squares += totals.squares[lane];
    }
}

static size_t keep_finite(double *x, size_t count)
{
    size_t kept = 0;
    for (size_t i = 0; i < count; i++)
        if (isfinite(x[i]))
            x[kept++] = x[i];
    return kept;
}

/* Counting leaves the memory idle, so it fetches the next block, of `size` bytes an element. */
RF_VECTORIZED static void tally(const double *x, size_t count, const char *next, size_t size,
                                rf_histogram *h)
{
    double scale = 1 / h->width, first = first_edge(h);
    int32_t places[BLOCK], tallies[TALLIES][RF_HISTOGRAM_BUCKETS] = { { 0 } };
    for (size_t i = 0; i < count; i++)
        places[i] = (int32_t)(floor(x[i] * scale) - first);
    size_t i = 0;
    for (; i + TALLIES <= count; i += TALLIES) {
        __builtin_prefetch(next + i * size);
        for (size_t t = 0; t < TALLIES; t++)
            tallies[t][places[i + t]]++;
    }
    for (; i < count; i++)
        tallies[0][places[i]]++;
    for (size_t bucket = 0; bucket < RF_HISTOGRAM_BUCKETS; bucket++) {
        int32_t all = 0;
        for (size_t t = 0; t < TALLIES; t++)
            all += tallies[t][bucket];
        h->buckets[bucket] += all;
    }
}

void rf_histogram_add(rf_histogram *h, const rf_tensor *x)
{
    size_t total = rf_tensor_count(x), size = rf_dtype_size(x->dtype);
    for (size_t first = 0; first < total; first += BLOCK) {
        double block[BLOCK];
        size_t count = RF_MIN(BLOCK, total - first);
        const char *data = (const char *)x->data + first * size;
        rf_loop_cast_to(RF_FLOAT64)(&(rf_loop_args){ x->dtype, count, { data }, block });
        rf_histogram part;
        measure(block, count, &part);
        if (!isfinite(part.sum)) {
            count = keep_finite(block, count);
            measure(block, count, &part);
        }
        if (!count)
            continue;
        widen(h, &part);
        tally(block, count, first + BLOCK + BLOCK <= total ? data + BLOCK * size : data, size, h);
    }
}
