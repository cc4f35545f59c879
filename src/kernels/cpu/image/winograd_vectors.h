/* The arithmetic of winograd.c, for any vector width. Each lane has a channel of its own, so the
 * width changes no bit. Before each inclusion, define:
 *
 *   NAMED(name)    a name of this variant's own
 *   TARGET         the attribute that allows its instructions
 *   LANES          the floats in a vector */
#define vector NAMED(vector)

typedef float vector __attribute__((vector_size(LANES * sizeof(float)), aligned(4), may_alias));

/* ---- Along one axis ---- */

/* The sum of factors[i * factor_step] * terms[2 * i], for i below `count`. */
RF_INLINE void NAMED(sum_alternate)(const float *factors, int factor_step, const vector *terms,
                                    int count, vector *sum)
{
    *sum = factors[0] * terms[0];
    RF_UNROLLED
    for (int i = 1; i < count; i++)
        *sum += factors[i * factor_step] * terms[2 * i];
}

RF_INLINE void NAMED(patch_to_points)(const scheme *s, const vector *in, vector *out)
{
    NAMED(sum_alternate)(s->all, 1, in, s->pairs + 1, &out[0]);
    NAMED(sum_alternate)(s->all, 1, in + 1, s->pairs + 1, &out[s->side - 1]);
    RF_UNROLLED
    for (int p = 0; p < s->pairs; p++) {
        vector even, odd;
        NAMED(sum_alternate)(s->others[p], 1, in + 2, s->pairs, &even);
        NAMED(sum_alternate)(s->others[p], 1, in + 1, s->pairs, &odd);
        odd *= s->powers[p][1];
        out[2 * p + 1] = even + odd;
        out[2 * p + 2] = even - odd;
    }
}

/* The values of a polynomial with `count` coefficients. */
RF_INLINE void NAMED(evaluate)(const scheme *s, int count, const vector *in, vector *out)
{
    out[0] = in[0];
    out[s->side - 1] = in[count - 1];
    RF_UNROLLED
    for (int p = 0; p < s->pairs; p++) {
        vector even, odd;
        NAMED(sum_alternate)(s->powers[p], 2, in, (count + 1) / 2, &even);
        NAMED(sum_alternate)(s->powers[p] + 1, 2, in + 1, count / 2, &odd);
        out[2 * p + 1] = even + odd;
        out[2 * p + 2] = even - odd;
    }
}

RF_INLINE void NAMED(evaluate_transposed)(const scheme *s, int count, const vector *in, vector *out)
{
    RF_UNROLLED
    for (int p = 0; p < s->pairs; p++) {
        vector even = in[2 * p + 1] + in[2 * p + 2], odd = in[2 * p + 1] - in[2 * p + 2];
        RF_UNROLLED
        for (int i = 0; i < count; i++) {
            vector term = s->powers[p][i] * (i % 2 ? odd : even);
            if (p)
                out[i] += term;
            else
                out[i] = term;
        }
    }
    out[0] += in[0];
    out[count - 1] += in[s->side - 1];
}

RF_INLINE void NAMED(weigh)(const scheme *s, vector *points)
{
    points[0] *= s->zero_weight;
    RF_UNROLLED
    for (int i = 0; i < 2 * s->pairs; i++)
        points[i + 1] *= s->weights[i / 2];
}

/* May change `in`. */
RF_INLINE void NAMED(transform_line)(const scheme *s, rf_winograd_step step, vector *in,
                                     vector *out)
{
    switch (step) {
    case RF_PATCH_TO_POINTS:
        NAMED(patch_to_points)(s, in, out);
        break;
    case RF_FILTER_TO_POINTS:
        NAMED(evaluate)(s, s->taps, in, out);
        NAMED(weigh)(s, out);
        break;
    case RF_POINTS_TO_FILTER:
        NAMED(weigh)(s, in);
        NAMED(evaluate_transposed)(s, s->taps, in, out);
        break;
    case RF_TILE_TO_POINTS:
        NAMED(evaluate)(s, RF_WINOGRAD_TILE, in, out);
        break;
    case RF_POINTS_TO_TILE:
        NAMED(evaluate_transposed)(s, RF_WINOGRAD_TILE, in, out);
        break;
    }
}

/* ---- Along both ---- */

/* The CPU cannot follow so many streams by itself. Where a cache line lasts for two vectors of
 * channels, the even and the odd lines of the square take turns. */
RF_INLINE void NAMED(ask_ahead)(rf_winograd_square square, int64_t channel, int line, int first,
                                int step, int count)
{
    if ((channel / LANES + line) % (RF_LINE_FLOATS / LANES))
        return;
    RF_UNROLLED
    for (int i = 0; i < count; i++)
        __builtin_prefetch(
            square.cells[first + i * step] + square.offset + channel + RF_LINE_FLOATS, 0, 2);
}

RF_INLINE void NAMED(transform_square)(const scheme *s, rf_winograd_step step, int from_side,
                                       int to_side, int64_t channels, rf_winograd_square from,
                                       rf_winograd_square to)
{
    for (int64_t c = 0; c < channels; c = rf_next_vector(c, channels, LANES)) {
        _Alignas(sizeof(vector)) vector half_done[MAX_SIDE][MAX_SIDE];
        vector in[MAX_SIDE], out[MAX_SIDE];
        for (int column = 0; column < from_side; column++) {
            RF_UNROLLED
            for (int i = 0; i < from_side; i++)
                in[i] = *(const vector *)(from.cells[i * from_side + column] + from.offset + c);
            NAMED(ask_ahead)(from, c, column, column, from_side, from_side);
            NAMED(transform_line)(s, step, in, out);
            RF_UNROLLED
            for (int i = 0; i < to_side; i++)
                half_done[i][column] = out[i];
        }
        for (int row = 0; row < to_side; row++) {
            RF_UNROLLED
            for (int i = 0; i < from_side; i++)
                in[i] = half_done[row][i];
            NAMED(ask_ahead)(to, c, row, row * to_side, 1, to_side);
            NAMED(transform_line)(s, step, in, out);
            RF_UNROLLED
            for (int i = 0; i < to_side; i++)
                *(vector *)(to.cells[row * to_side + i] + to.offset + c) = out[i];
        }
    }
}

RF_INLINE void NAMED(transform)(const scheme *s, rf_winograd_step step, int64_t channels,
                                rf_winograd_square from, rf_winograd_square to)
{
    switch (step) {
    case RF_PATCH_TO_POINTS:
        NAMED(transform_square)(s, RF_PATCH_TO_POINTS, s->side, s->side, channels, from, to);
        break;
    case RF_FILTER_TO_POINTS:
        NAMED(transform_square)(s, RF_FILTER_TO_POINTS, s->taps, s->side, channels, from, to);
        break;
    case RF_POINTS_TO_FILTER:
        NAMED(transform_square)(s, RF_POINTS_TO_FILTER, s->side, s->taps, channels, from, to);
        break;
    case RF_TILE_TO_POINTS:
        NAMED(transform_square)
        (s, RF_TILE_TO_POINTS, RF_WINOGRAD_TILE, s->side, channels, from, to);
        break;
    case RF_POINTS_TO_TILE:
        NAMED(transform_square)
        (s, RF_POINTS_TO_TILE, s->side, RF_WINOGRAD_TILE, channels, from, to);
        break;
    }
}

TARGET static void NAMED(transform_either)(rf_winograd_step step, int64_t taps, int64_t channels,
                                           const rf_winograd_square *from,
                                           const rf_winograd_square *to)
{
    if (taps == three_taps.taps)
        NAMED(transform)(&three_taps, step, channels, *from, *to);
    else
        NAMED(transform)(&five_taps, step, channels, *from, *to);
}

#undef vector
#undef LANES
#undef TARGET
#undef NAMED
