/* The instruction takes pairs: two rounded factors that follow each other along k, in 32 bits. A
 * block of b is packed into a panel of slices [pairs, WIDTH], which stays in the second-level cache
 * while the rows of a pass by it, a strip at a time. What a block lacks of a whole pair, slice or
 * strip is packed as zeros.
 *
 * Include this after the intrinsics, with TARGET as the attribute that allows them. A test supplies
 * them in plain C, so that any CPU can run it. */
#include "base/memory.h"
#include "kernels/cpu/denormals.h"
#include "kernels/cpu/gemm/sgemm_kernel.h"
#include "kernels/cpu/vectorize.h"

#define INLINE TARGET static inline __attribute__((always_inline))

#define LANES ((size_t)16)
#define ROWS ((size_t)8) /* and WIDTH columns make the tile of c that the registers hold */
#define WIDTH (2 * LANES)
#define STRIP LANES /* rows, which are one cache line of a transposed a */
#define PAIRS ((size_t)128)
#define DEPTH (2 * PAIRS)
#define COLUMNS ((size_t)256) /* of a panel */

/* ---- Packing ---- */

/* The lanes of a vector at `first`, in a run of `count`. */
INLINE __mmask16 lanes_within(size_t first, size_t count)
{
    return (__mmask16)(first < count ? (1U << RF_MIN(count - first, LANES)) - 1 : 0);
}

/* The lanes of `low`, and then those of `high`. */
INLINE __m512i rounded(__m512 low, __m512 high)
{
    return (__m512i)_mm512_cvtne2ps_pbh(high, low);
}

/* Pairs neighbours, from element `first` of a run of `count` on. */
INLINE __m512i pairs_along(const float *run, size_t first, size_t count)
{
    return rounded(_mm512_maskz_loadu_ps(lanes_within(first, count), run + first),
                   _mm512_maskz_loadu_ps(lanes_within(first + LANES, count), run + first + LANES));
}

/* Pairs the elements at `row` with those of the next row, if there is one. */
INLINE __m512i pairs_across(const float *row, size_t stride, bool has_next, __mmask16 lanes)
{
    static const _Alignas(RF_ALIGNMENT) uint16_t zipped[2 * LANES] = {
        0, 16, 1, 17, 2,  18, 3,  19, 4,  20, 5,  21, 6,  22, 7,  23,
        8, 24, 9, 25, 10, 26, 11, 27, 12, 28, 13, 29, 14, 30, 15, 31,
    };
    __m512 next = has_next ? _mm512_maskz_loadu_ps(lanes, row + stride) : _mm512_setzero_ps();
    return _mm512_permutexvar_epi16(_mm512_load_si512(zipped),
                                    rounded(_mm512_maskz_loadu_ps(lanes, row), next));
}

/* Zipping the first half of the rows with the second, four times over. */
INLINE void transpose(__m512i rows[LANES])
{
    const __m512i low = _mm512_setr_epi32(0, 16, 1, 17, 2, 18, 3, 19, 4, 20, 5, 21, 6, 22, 7, 23);
    const __m512i high = _mm512_add_epi32(low, _mm512_set1_epi32(LANES / 2));
    RF_UNROLLED
    for (int turn = 0; turn < 4; turn++) {
        __m512i zipped[LANES];
        RF_UNROLLED
        for (size_t i = 0; i < LANES / 2; i++) {
            zipped[2 * i] = _mm512_permutex2var_epi32(rows[i], low, rows[i + LANES / 2]);
            zipped[2 * i + 1] = _mm512_permutex2var_epi32(rows[i], high, rows[i + LANES / 2]);
        }
        RF_UNROLLED
        for (size_t i = 0; i < LANES / 2; i++) {
            rows[2 * i] = zipped[2 * i];
            rows[2 * i + 1] = zipped[2 * i + 1];
        }
    }
}

/* Where the pair p of column j goes. */
INLINE size_t in_panel(size_t p, size_t j)
{
    return (j / WIDTH * PAIRS + p) * WIDTH + j % WIDTH;
}

TARGET static void pack_panel(uint32_t *panel, rf_submatrix b)
{
    size_t padded = (b.columns + WIDTH - 1) / WIDTH * WIDTH;
    if (b.at.across == 1) {
        for (size_t p = 0; p < b.rows; p += 2)
            for (size_t j = 0; j < padded; j += LANES)
                _mm512_store_si512(panel + in_panel(p / 2, j),
                                   pairs_across(b.at.data + p * b.at.down + j, b.at.down,
                                                p + 1 < b.rows, lanes_within(j, b.columns)));
        return;
    }
    for (size_t j = 0; j < padded; j += LANES) {
        for (size_t p = 0; p < b.rows; p += 2 * LANES) {
            __m512i square[LANES];
            for (size_t i = 0; i < LANES; i++)
                square[i] = j + i < b.columns
                                ? pairs_along(b.at.data + (j + i) * b.at.across, p, b.rows)
                                : _mm512_setzero_si512();
            transpose(square);
            for (size_t i = 0; i < LANES; i++)
                _mm512_store_si512(panel + in_panel(p / 2 + i, j), square[i]);
        }
    }
}

/* As [STRIP, PAIRS] if the rows of a are contiguous, and otherwise as [PAIRS, STRIP]. */
TARGET static void pack_strip(uint32_t *strip, rf_submatrix a)
{
    if (a.at.across == 1) {
        for (size_t i = 0; i < STRIP; i++)
            for (size_t p = 0; p < a.columns; p += 2 * LANES)
                _mm512_store_si512(strip + i * PAIRS + p / 2,
                                   i < a.rows ? pairs_along(a.at.data + i * a.at.down, p, a.columns)
                                              : _mm512_setzero_si512());
        return;
    }
    for (size_t p = 0; p < a.columns; p += 2)
        _mm512_store_si512(strip + p / 2 * STRIP,
                           pairs_across(a.at.data + p * a.at.across, a.at.across, p + 1 < a.columns,
                                        lanes_within(0, a.rows)));
}

/* ---- Multiplying ---- */

/* Asks for a line of the memory that is packed next. */
INLINE void look_ahead(rf_lookahead *ahead)
{
    if (!ahead->rows)
        return;
    __builtin_prefetch(ahead->row + ahead->asked, 0, 2);
    ahead->asked += RF_ALIGNMENT;
    if (ahead->asked >= ahead->bytes)
        *ahead = (rf_lookahead){ ahead->row + ahead->stride, ahead->rows - 1, ahead->bytes,
                                 ahead->stride, 0 };
}

typedef struct {
    const uint32_t *strip, *panel;
    size_t pairs;
    rf_submatrix c; /* of up to STRIP rows */
    bool adds;
} packed_product;

/* The strip's strides are constants wherever this is inlined. */
INLINE void multiply_tile(const packed_product *p, size_t top, size_t left, size_t down,
                          size_t across, rf_lookahead *ahead)
{
    const uint32_t *a = p->strip + top * down, *b = p->panel + in_panel(0, left);
    const rf_matrix c = rf_matrix_from(p->c.at, top, left);
    __m512 sums[ROWS][2];
    RF_UNROLLED
    for (size_t i = 0; i < ROWS; i++) {
        sums[i][0] = sums[i][1] = _mm512_setzero_ps();
        __builtin_prefetch(c.data + i * c.down, 1);
        __builtin_prefetch(c.data + i * c.down + LANES, 1);
    }
    for (size_t pairs = p->pairs; pairs; pairs--, a += across, b += WIDTH) {
        __m512bh first = (__m512bh)_mm512_load_si512(b);
        __m512bh second = (__m512bh)_mm512_load_si512(b + LANES);
        look_ahead(ahead);
        RF_UNROLLED
        for (size_t i = 0; i < ROWS; i++) {
            __m512bh factor = (__m512bh)_mm512_set1_epi32((int)a[i * down]);
            sums[i][0] = _mm512_dpbf16_ps(sums[i][0], factor, first);
            sums[i][1] = _mm512_dpbf16_ps(sums[i][1], factor, second);
        }
    }
    RF_UNROLLED
    for (size_t i = 0; i < ROWS; i++) {
        RF_UNROLLED
        for (size_t half = 0; half < 2; half++) {
            if (top + i >= p->c.rows)
                return;
            float *out = c.data + i * c.down + half * LANES;
            __mmask16 lanes = lanes_within(left + half * LANES, p->c.columns);
            __m512 sum = sums[i][half];
            if (p->adds)
                sum = _mm512_add_ps(sum, _mm512_maskz_loadu_ps(lanes, out));
            _mm512_mask_storeu_ps(out, lanes, sum);
        }
    }
}

TARGET static void multiply_strip(const packed_product *p, bool by_rows, rf_lookahead *shared)
{
    rf_lookahead ahead = *shared;
    for (size_t left = 0; left < p->c.columns; left += WIDTH) {
        for (size_t top = 0; top < p->c.rows; top += ROWS) {
            if (by_rows)
                multiply_tile(p, top, left, PAIRS, 1, &ahead);
            else
                multiply_tile(p, top, left, 1, STRIP, &ahead);
        }
    }
    *shared = ahead;
}

/* Up to so many rows and columns from [top, left] on, which may lie beyond the matrix. */
static rf_submatrix block_of(rf_submatrix x, size_t top, size_t left, size_t rows, size_t columns)
{
    if (top >= x.rows || left >= x.columns)
        return (rf_submatrix){ 0 };
    return (rf_submatrix){ rf_matrix_from(x.at, top, left), RF_MIN(rows, x.rows - top),
                           RF_MIN(columns, x.columns - left) };
}

/* The blocks of b, in the order of their use: down each run of `width` columns in turn. */
typedef struct {
    rf_submatrix b;
    size_t depth, width, down, count;
    size_t panel_pairs;
} blocking;

static blocking blocking_of(const rf_sgemm *p)
{
    size_t depth = rf_even_part(p->k, DEPTH, 2 * LANES), width = rf_even_part(p->n, COLUMNS, WIDTH);
    size_t down = (p->k + depth - 1) / depth, across = (p->n + width - 1) / width;
    return (blocking){ { p->b, p->k, p->n }, depth, width, down, down * across, PAIRS * width };
}

static rf_submatrix block_at(const blocking *x, size_t index)
{
    return block_of(x->b, index % x->down * x->depth, index / x->down * x->width, x->depth,
                    x->width);
}

static size_t packed_bytes(const rf_sgemm *p)
{
    const blocking x = blocking_of(p);
    return x.count * x.panel_pairs * sizeof(uint32_t);
}

static void pack(const rf_sgemm *p, void *packed)
{
    const blocking x = blocking_of(p);
    for (size_t index = 0; index < x.count; index++)
        pack_panel((uint32_t *)packed + index * x.panel_pairs, block_at(&x, index));
}

static void multiply(const rf_sgemm *p, const void *packed)
{
    _Alignas(RF_ALIGNMENT) uint32_t own_panel[PAIRS * COLUMNS], strip[STRIP * PAIRS];
    const rf_submatrix a = { p->a, p->m, p->k }, c = { p->c, p->m, p->n };
    const blocking x = blocking_of(p);
    rf_float_mode mode = rf_flush_denormals();
    for (size_t index = 0; index < x.count; index++) {
        size_t k = index % x.down * x.depth, j = index / x.down * x.width;
        const rf_submatrix block = block_at(&x, index);
        const uint32_t *panel = own_panel;
        rf_lookahead next_block = { 0 };
        if (packed) {
            panel = (const uint32_t *)packed + index * x.panel_pairs;
        } else {
            pack_panel(own_panel, block);
            next_block = rf_lookahead_of(block_at(&x, index + 1));
        }
        for (size_t i = 0; i < p->m; i += STRIP) {
            pack_strip(strip, block_of(a, i, k, STRIP, x.depth));
            rf_lookahead next_strip = rf_lookahead_of(block_of(a, i + STRIP, k, STRIP, x.depth));
            const packed_product part = { strip, panel, (block.rows + 1) / 2,
                                          block_of(c, i, j, STRIP, x.width), p->adds || k > 0 };
            /* A panel has as many lines as the last two strips can ask for. */
            multiply_strip(&part, p->a.across == 1,
                           i + 2 * STRIP >= p->m ? &next_block : &next_strip);
        }
    }
    rf_float_mode_set(mode);
}
