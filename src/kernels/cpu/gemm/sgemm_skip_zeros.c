/* A product that skips the zeros of a. After a ReLU, half or more of a layer's input and of its
 * output's gradient are zeros, and one of the two is `a` in each of the layer's three products.
 *
 * A term that is zero changes no sum, so the bits are those of the dense product, and the choice
 * between the two can follow the data. A small slice of b stays in the first-level cache, and each
 * row of a picks from it the rows that it has terms for. */
#include "base/memory.h"
#include "kernels/cpu/gemm/sgemm_kernel.h"

#define SLICE_FLOATS 4096
#define MOST_ROWS 128 /* of a, for each pass over b */
#define LEAST_ROWS 12 /* that repay copying b */
#define MOST_SPAN 128
#define TURNED_FLOATS 16384
#define SAMPLES 256

bool rf_sgemm_is_sparse(const rf_sgemm_kernel *kernel, const rf_sgemm *p)
{
    if (p->m < LEAST_ROWS || p->n < 2 * kernel->span || p->k < 16 || p->c.across != 1)
        return false;
    size_t nonzero = 0;
    for (uint32_t s = 0; s < SAMPLES; s++) { /* steps of two irrational fractions cover it evenly */
        uint64_t i = s * 0xC13FA9A9U, j = s * 0x91E10DA5U;
        nonzero += *rf_matrix_from(p->a, i * p->m >> 32, j * p->k >> 32).data != 0;
    }
    bool turns_much = p->b.across != 1 && p->m < MOST_ROWS / 2; /* b, for the sake of few rows */
    return (double)nonzero <= kernel->most_density * (turns_much ? 0.7 : 1) * SAMPLES;
}

/* Some rows of the product, along one run of its depth. */
typedef struct {
    rf_submatrix a, b; /* a has contiguous rows */
    rf_matrix c;
    bool adds;
    rf_submatrix next_b; /* of the following run; perhaps empty */
} run;

static rf_submatrix slice_of(const rf_sgemm_kernel *kernel, rf_submatrix b, size_t top, size_t left)
{
    if (top >= b.rows || left >= b.columns)
        return (rf_submatrix){ 0 };
    return (rf_submatrix){ rf_matrix_from(b.at, top, left),
                           RF_MIN(SLICE_FLOATS / kernel->span, b.rows - top),
                           RF_MIN(kernel->span, b.columns - left) };
}

static void multiply_run(const rf_sgemm_kernel *kernel, const run *r)
{
    _Alignas(RF_ALIGNMENT) float slice[SLICE_FLOATS], sums[MOST_ROWS * MOST_SPAN];
    rf_terms terms[RF_MOST_DEPTH / (SLICE_FLOATS / MOST_SPAN)][MOST_ROWS];
    size_t step = SLICE_FLOATS / kernel->span, depth = r->b.rows;
    for (size_t top = 0; top < depth; top += step)
        kernel->find_terms(terms[top / step],
                           &(rf_submatrix){ rf_matrix_from(r->a.at, 0, top), r->a.rows,
                                            RF_MIN(step, depth - top) });
    for (size_t left = 0; left < r->b.columns; left += kernel->span) {
        for (size_t top = 0; top < depth; top += step) {
            rf_submatrix b = slice_of(kernel, r->b, top, left);
            rf_submatrix next = slice_of(kernel, r->b, top + step, left);
            next = next.rows ? next : slice_of(kernel, r->b, 0, left + kernel->span);
            next = next.rows ? next : slice_of(kernel, r->next_b, 0, 0);
            rf_sgemm_pack(kernel, slice, kernel->span, &b);
            rf_sparse_tiles tiles = {
                .rows = r->a.rows,
                .columns = b.columns,
                .depth = b.rows,
                .a = rf_matrix_from(r->a.at, 0, top),
                .b = b.at.across == 1 && b.columns == kernel->span ? b.at : (rf_matrix){ 0 },
                .c = rf_matrix_from(r->c, 0, left),
                .terms = terms[top / step],
                .slice = slice,
                .sums = sums,
                .begins = top == 0,
                .ends = top + step >= depth,
                .adds = r->adds,
            };
            kernel->multiply_sparse(&tiles, rf_lookahead_of(next));
        }
    }
}

void rf_sgemm_run_sparse(const rf_sgemm_kernel *kernel, const rf_sgemm *p, size_t depth)
{
    _Alignas(RF_ALIGNMENT) float turned[TURNED_FLOATS];
    bool turns = p->a.across != 1;
    size_t most = turns ? RF_MIN(MOST_ROWS, TURNED_FLOATS / depth / 4 * 4) : MOST_ROWS;
    size_t rows = rf_even_part(p->m, most, 4);
    for (size_t first = 0; first < p->m; first += rows) {
        for (size_t top = 0; top < p->k; top += depth) {
            size_t count = RF_MIN(depth, p->k - top), rest = p->k - top - count;
            run r = {
                .a = { rf_matrix_from(p->a, first, top), RF_MIN(rows, p->m - first), count },
                .b = { rf_matrix_from(p->b, top, 0), count, p->n },
                .c = rf_matrix_from(p->c, first, 0),
                .adds = p->adds || top > 0,
                .next_b = { rf_matrix_from(p->b, rest ? top + count : 0, 0), rest, p->n },
            };
            if (turns) { /* as one slice, whose width is a multiple of 8 as the depth is */
                size_t width = (count + 7) / 8 * 8;
                rf_sgemm_pack(kernel, turned, width, &r.a);
                r.a.at = (rf_matrix){ turned, width, 1 };
            }
            multiply_run(kernel, &r);
        }
    }
}
