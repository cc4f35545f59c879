/* Cuts a product into blocks that fit the caches. A block of b is packed into a panel, which stays
 * in the second-level cache while the rows of a pass by it, a strip at a time. */
#include <string.h>

#include "base/memory.h"
#include "kernels/cpu/denormals.h"
#include "kernels/cpu/gemm/sgemm_kernel.h"

#define PANEL_FLOATS 32768
#define FEW_ROWS 64 /* with so few, fetching b takes about as long as multiplying by it */

/* Deeper blocks pass over c less often. Shallower ones are wider, so b is read in longer runs. */
#define DEPTH 512
#define DEPTH_OF_PACKED_A 256
#define DEPTH_OF_STREAMED_B 64
#define DEPTH_OF_STREAMED_A RF_MOST_DEPTH

rf_sgemm_method rf_sgemm_choose(const rf_sgemm *p)
{
    if (p->a.down == 1)
        return (rf_sgemm_method){ .depth = rf_even_part(p->k, DEPTH_OF_PACKED_A, 8) };
    bool has_few_rows = p->m <= FEW_ROWS && p->n > FEW_ROWS;
    /* The rows then lie along the vectors, so there must be enough to fill most of one. */
    bool transposes = has_few_rows && p->b.across != 1 && p->m >= 12 && p->k >= DEPTH_OF_PACKED_A;
    size_t most = DEPTH;
    if (transposes)
        most = DEPTH_OF_STREAMED_A;
    else if (has_few_rows && p->b.across == 1)
        most = DEPTH_OF_STREAMED_B;
    return (rf_sgemm_method){ rf_even_part(p->k, most, 8), transposes };
}

const rf_sgemm_kernel *rf_sgemm_kernel_here(void)
{
    return rf_sgemm_kernel_at(0);
}

const char *rf_sgemm_kernel_name(const rf_sgemm_kernel *kernel)
{
    return kernel->name;
}

/* ---- Multiplying ---- */

/* The columns of a tall, transposed `a` are far apart, and their lines evict one another.
 * `readable` is the number of rows that `a` has from here on. */
static void pack_strip(float *to, rf_strip *strip, size_t readable)
{
    rf_matrix a = strip->a;
    for (size_t p = 0; p < strip->depth && readable >= RF_STRIP_ROWS; p++)
        memcpy(to + p * RF_STRIP_ROWS, a.data + p * a.across, RF_STRIP_ROWS * sizeof(float));
    for (size_t p = 0; p < strip->depth && readable < RF_STRIP_ROWS; p++)
        for (size_t i = 0; i < strip->rows; i++)
            to[p * RF_STRIP_ROWS + i] = a.data[p * a.across + i];
    strip->a = (rf_matrix){ to, 1, RF_STRIP_ROWS };
}

/* `all` is like a strip, but with every row. Strips of nearly equal height leave no thin one at the
 * end, whose few sums would wait for each other. */
static void multiply_by_panel(const rf_sgemm_kernel *kernel, const rf_strip *all,
                              rf_lookahead ahead)
{
    _Alignas(RF_ALIGNMENT) float packed[DEPTH_OF_PACKED_A * RF_STRIP_ROWS];
    bool packs = all->a.across > FEW_ROWS && all->depth <= DEPTH_OF_PACKED_A;
    bool streams_a = all->a.across == 1 && all->columns <= FEW_ROWS;
    size_t strips = (all->rows + kernel->rows - 1) / kernel->rows;
    size_t least = all->rows / strips, taller = all->rows % strips;
    for (size_t s = 0, top = 0; s < strips; s++) {
        rf_strip strip = *all;
        strip.rows = least + (s < taller);
        strip.b.data = s ? NULL : all->b.data;
        strip.a = rf_matrix_from(all->a, top, 0);
        strip.c = rf_matrix_from(all->c, top, 0);
        if (packs)
            pack_strip(packed, &strip, all->rows - top);
        top += strip.rows;
        if (streams_a && !ahead.rows && top < all->rows)
            ahead = rf_lookahead_of(
                (rf_submatrix){ rf_matrix_from(all->a, top, 0), least, all->depth });
        kernel->multiply(&strip, &ahead);
    }
}

static rf_matrix transposed(rf_matrix x)
{
    return (rf_matrix){ x.data, x.across, x.down };
}

static rf_submatrix block_of_b(const rf_sgemm *p, size_t top, size_t left, size_t depth,
                               size_t width)
{
    return (rf_submatrix){ rf_matrix_from(p->b, top, left), RF_MIN(depth, p->k - top),
                           RF_MIN(width, p->n - left) };
}

/* Not inlined, so that its panel and the sparse product never take up the stack together. */
__attribute__((noinline)) static void run_dense(const rf_sgemm_kernel *kernel, rf_sgemm p,
                                                rf_sgemm_method method)
{
    if (method.transposes)
        p = (rf_sgemm){ p.n, p.m, p.k, transposed(p.b), transposed(p.a), transposed(p.c), p.adds };
    _Alignas(RF_ALIGNMENT) float panel[PANEL_FLOATS];
    size_t depth = method.depth, fitting = PANEL_FLOATS / depth / kernel->width * kernel->width;
    size_t width = rf_even_part(p.n, fitting, kernel->width);
    for (size_t top = 0; top < p.k; top += depth) {
        for (size_t left = 0; left < p.n; left += width) {
            rf_submatrix b = block_of_b(&p, top, left, depth, width), next = { 0 };
            if (left + width < p.n)
                next = block_of_b(&p, top, left + width, depth, width);
            else if (top + depth < p.k)
                next = block_of_b(&p, top + depth, 0, depth, width);
            rf_sgemm_pack(kernel, panel, kernel->width, &b);
            rf_strip all = {
                .rows = p.m,
                .columns = b.columns,
                .depth = b.rows,
                .a = rf_matrix_from(p.a, 0, top),
                .c = rf_matrix_from(p.c, 0, left),
                .b = b.at.across == 1 ? b.at : (rf_matrix){ 0 },
                .panel = panel,
                .adds = p.adds || top > 0,
            };
            multiply_by_panel(kernel, &all, rf_lookahead_of(next));
        }
    }
}

void rf_sgemm_run(const rf_sgemm_kernel *kernel, rf_sgemm p, rf_sgemm_method method)
{
    rf_float_mode mode = rf_flush_denormals();
    if (rf_sgemm_is_sparse(kernel, &p))
        rf_sgemm_run_sparse(kernel, &p, method.depth);
    else
        run_dense(kernel, p, method);
    rf_float_mode_set(mode);
}
