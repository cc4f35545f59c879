/* Along one axis the points are 0, then pairs +a and -a, and last infinity. A pair shares its sums
 * over the even and the odd coefficients. With all loops unrolled, the tables become constants. */
#include "kernels/cpu/image/winograd.h"

#include "kernels/cpu/lanes.h"
#include "kernels/cpu/vectorize.h"

#define MAX_SIDE 8
#define MAX_PAIRS 3

typedef struct {
    int taps, side, pairs;
    float powers[MAX_PAIRS][5]; /* of each a */
    /* Polynomials in z = x^2, lowest coefficient first: the product of (z - a^2) over all pairs,
     * and over all pairs but one. */
    float all[MAX_PAIRS + 1], others[MAX_PAIRS][MAX_PAIRS];
    /* Lagrange's weights: 1 / all(0) for the point 0, and 1 / (2 a^2 others(a^2)) for a pair. */
    float zero_weight, weights[MAX_PAIRS];
} scheme;

/* These points round half as much as the usual 1 and 2. */
static const scheme three_taps = {
    .taps = 3,
    .side = 6,
    .pairs = 2,
    .powers = { { 1, 0.75F, 0.5625F, 0.421875F }, { 1, 1.5F, 2.25F, 3.375F } },
    .all = { 1.265625F, -2.8125F, 1 },
    .others = { { -2.25F, 1 }, { -0.5625F, 1 } },
    .zero_weight = 64.0F / 81,
    .weights = { -128.0F / 243, 32.0F / 243 },
};

static const scheme five_taps = {
    .taps = 5,
    .side = 8,
    .pairs = 3,
    .powers = { { 1, 1, 1, 1, 1 }, { 1, 2, 4, 8, 16 }, { 1, 0.5F, 0.25F, 0.125F, 0.0625F } },
    .all = { -1, 5.25F, -5.25F, 1 },
    .others = { { 1, -4.25F, 1 }, { 0.25F, -1.25F, 1 }, { 4, -5, 1 } },
    .zero_weight = -1,
    .weights = { -2.0F / 9, 1.0F / 90, 32.0F / 45 },
};

/* ---- Along one axis ---- */

/* The sum of factors[i * factor_step] * terms[2 * i], for i below `count`. */
RF_INLINE void sum_alternate(const float *factors, int factor_step, const rf_floats *terms,
                             int count, rf_floats *sum)
{
    *sum = factors[0] * terms[0];
    RF_UNROLLED
    for (int i = 1; i < count; i++)
        *sum += factors[i * factor_step] * terms[2 * i];
}

RF_INLINE void patch_to_points(const scheme *s, const rf_floats *in, rf_floats *out)
{
    sum_alternate(s->all, 1, in, s->pairs + 1, &out[0]);
    sum_alternate(s->all, 1, in + 1, s->pairs + 1, &out[s->side - 1]);
    RF_UNROLLED
    for (int p = 0; p < s->pairs; p++) {
        rf_floats even, odd;
        sum_alternate(s->others[p], 1, in + 2, s->pairs, &even);
        sum_alternate(s->others[p], 1, in + 1, s->pairs, &odd);
        odd *= s->powers[p][1];
        out[2 * p + 1] = even + odd;
        out[2 * p + 2] = even - odd;
    }
}

/* The values of a polynomial with `count` coefficients. */
RF_INLINE void evaluate(const scheme *s, int count, const rf_floats *in, rf_floats *out)
{
    out[0] = in[0];
    out[s->side - 1] = in[count - 1];
    RF_UNROLLED
    for (int p = 0; p < s->pairs; p++) {
        rf_floats even, odd;
        sum_alternate(s->powers[p], 2, in, (count + 1) / 2, &even);
        sum_alternate(s->powers[p] + 1, 2, in + 1, count / 2, &odd);
        out[2 * p + 1] = even + odd;
        out[2 * p + 2] = even - odd;
    }
}

RF_INLINE void evaluate_transposed(const scheme *s, int count, const rf_floats *in, rf_floats *out)
{
    RF_UNROLLED
    for (int p = 0; p < s->pairs; p++) {
        rf_floats even = in[2 * p + 1] + in[2 * p + 2], odd = in[2 * p + 1] - in[2 * p + 2];
        RF_UNROLLED
        for (int i = 0; i < count; i++) {
            rf_floats term = s->powers[p][i] * (i % 2 ? odd : even);
            if (p)
                out[i] += term;
            else
                out[i] = term;
        }
    }
    out[0] += in[0];
    out[count - 1] += in[s->side - 1];
}

RF_INLINE void weigh(const scheme *s, rf_floats *points)
{
    points[0] *= s->zero_weight;
    RF_UNROLLED
    for (int i = 0; i < 2 * s->pairs; i++)
        points[i + 1] *= s->weights[i / 2];
}

/* May change `in`. */
RF_INLINE void transform_line(const scheme *s, rf_winograd_step step, rf_floats *in, rf_floats *out)
{
    switch (step) {
    case RF_PATCH_TO_POINTS:
        patch_to_points(s, in, out);
        break;
    case RF_FILTER_TO_POINTS:
        evaluate(s, s->taps, in, out);
        weigh(s, out);
        break;
    case RF_POINTS_TO_FILTER:
        weigh(s, in);
        evaluate_transposed(s, s->taps, in, out);
        break;
    case RF_TILE_TO_POINTS:
        evaluate(s, RF_WINOGRAD_TILE, in, out);
        break;
    case RF_POINTS_TO_TILE:
        evaluate_transposed(s, RF_WINOGRAD_TILE, in, out);
        break;
    }
}

/* ---- Along both ---- */

/* The CPU cannot follow so many streams by itself. A cache line lasts for two vectors of channels,
 * so the even and the odd lines of the square take turns. */
RF_INLINE void ask_ahead(rf_winograd_square square, int64_t channel, int line, int first, int step,
                         int count)
{
    if ((channel / RF_LANES + line) % 2)
        return;
    RF_UNROLLED
    for (int i = 0; i < count; i++)
        __builtin_prefetch(square.cells[first + i * step] + square.offset + channel + 2 * RF_LANES,
                           0, 2);
}

RF_INLINE void transform_square(const scheme *s, rf_winograd_step step, int from_side, int to_side,
                                int64_t channels, rf_winograd_square from, rf_winograd_square to)
{
    for (int64_t c = 0; c < channels; c = rf_next_lanes(c, channels)) {
        _Alignas(sizeof(rf_floats)) rf_floats half_done[MAX_SIDE][MAX_SIDE];
        rf_floats in[MAX_SIDE], out[MAX_SIDE];
        for (int column = 0; column < from_side; column++) {
            RF_UNROLLED
            for (int i = 0; i < from_side; i++)
                in[i] = *(const rf_floats *)(from.cells[i * from_side + column] + from.offset + c);
            ask_ahead(from, c, column, column, from_side, from_side);
            transform_line(s, step, in, out);
            RF_UNROLLED
            for (int i = 0; i < to_side; i++)
                half_done[i][column] = out[i];
        }
        for (int row = 0; row < to_side; row++) {
            RF_UNROLLED
            for (int i = 0; i < from_side; i++)
                in[i] = half_done[row][i];
            ask_ahead(to, c, row, row * to_side, 1, to_side);
            transform_line(s, step, in, out);
            RF_UNROLLED
            for (int i = 0; i < to_side; i++)
                *(rf_floats *)(to.cells[row * to_side + i] + to.offset + c) = out[i];
        }
    }
}

RF_INLINE void transform(const scheme *s, rf_winograd_step step, int64_t channels,
                         rf_winograd_square from, rf_winograd_square to)
{
    switch (step) {
    case RF_PATCH_TO_POINTS:
        transform_square(s, RF_PATCH_TO_POINTS, s->side, s->side, channels, from, to);
        break;
    case RF_FILTER_TO_POINTS:
        transform_square(s, RF_FILTER_TO_POINTS, s->taps, s->side, channels, from, to);
        break;
    case RF_POINTS_TO_FILTER:
        transform_square(s, RF_POINTS_TO_FILTER, s->side, s->taps, channels, from, to);
        break;
    case RF_TILE_TO_POINTS:
        transform_square(s, RF_TILE_TO_POINTS, RF_WINOGRAD_TILE, s->side, channels, from, to);
        break;
    case RF_POINTS_TO_TILE:
        transform_square(s, RF_POINTS_TO_TILE, s->side, RF_WINOGRAD_TILE, channels, from, to);
        break;
    }
}

RF_VECTORIZED static void transform_either(rf_winograd_step step, int64_t taps, int64_t channels,
                                           rf_winograd_square from, rf_winograd_square to)
{
    if (taps == three_taps.taps)
        transform(&three_taps, step, channels, from, to);
    else
        transform(&five_taps, step, channels, from, to);
}

void rf_winograd_transform(rf_winograd_step step, int64_t taps, int64_t channels,
                           rf_winograd_square from, rf_winograd_square to)
{
    transform_either(step, taps, channels, from, to);
}
