/* The CPU's order leaves a row only RF_SQUARE_LANES chains of additions. So the whole block fetches
 * and squares a tile, and then one thread for each chain adds its terms from shared memory. */
#include "kernels/gpu/reduce/square_sum.h"

#define TILE_SHIFT 11
#define TILE (1 << TILE_SHIFT)

RF_GPU_FUNCTION double square_at(const rf_gpu_square_sum_params *p, size_t row, size_t column)
{
    double x = 0;
    RF_GPU_FOR_FLOATS(p->dtype, x = ((const element *)p->x)[row * p->width + column]);
    return x * x;
}

/* Sets `lanes` for the rows from `top` on, from their columns before `end`. */
RF_GPU_FUNCTION void sum_lanes(const rf_gpu_square_sum_params *p, const rf_gpu_block *block,
                               size_t top, size_t end, double *tile, double *lanes)
{
    int column_shift = TILE_SHIFT - p->row_shift, columns = 1 << column_shift;
    (void)block;
    RF_EACH_THREAD (t)
        lanes[t] = 0;
    for (size_t left = 0; left < end; left += (size_t)columns) {
        int filled = end - left < (size_t)columns ? (int)(end - left) : columns;
        RF_EACH_THREAD (t)
            for (int k = 0; k < TILE / RF_BLOCK_THREADS; k++) {
                int i = k * RF_BLOCK_THREADS + t, column = i & (columns - 1);
                size_t row = top + (size_t)(i >> column_shift);
                bool exists = row < p->rows && column < filled;
                tile[i] = exists ? square_at(p, row, left + (size_t)column) : 0;
            }
        RF_EACH_THREAD (t)
            if (t < RF_SQUARE_LANES << p->row_shift) {
                const double *squares = tile + (t / RF_SQUARE_LANES << column_shift);
                double sum = lanes[t];
                for (int i = t % RF_SQUARE_LANES; i < filled; i += RF_SQUARE_LANES)
                    sum += squares[i];
                lanes[t] = sum;
            }
    }
}

RF_GPU_KERNEL(rf_gpu_square_sum, rf_gpu_square_sum_params)
{
    RF_SHARED double tile[TILE], lanes[RF_BLOCK_THREADS];
    RF_SHARED int64_t digits[RF_EXACT_SUM_LENGTH];
    size_t in_lanes = p->width / RF_SQUARE_LANES * RF_SQUARE_LANES;
    RF_EACH_THREAD (t)
        if (t < RF_EXACT_SUM_LENGTH)
            digits[t] = 0;

    for (size_t top = block->index << p->row_shift; top < p->rows;
         top += block->count << p->row_shift) {
        sum_lanes(p, block, top, in_lanes, tile, lanes);
        RF_EACH_THREAD (t)
            if (t < 1 << p->row_shift && top + (size_t)t < p->rows) {
                double sum = 0;
                RF_UNROLL(1)
                for (size_t column = in_lanes; column < p->width; column++)
                    sum += square_at(p, top + (size_t)t, column);
                for (int lane = 0; lane < RF_SQUARE_LANES; lane++)
                    sum += lanes[t * RF_SQUARE_LANES + lane];
                rf_exact_term term = rf_exact_term_of(sum);
                for (int i = 0; i < RF_EXACT_TERM_DIGITS; i++)
                    if (term.digits[i])
                        rf_gpu_add_atomically(&digits[term.place + i], term.digits[i]);
            }
    }
    RF_EACH_THREAD (t)
        if (t < RF_EXACT_SUM_LENGTH && digits[t])
            rf_gpu_add_atomically(&p->digits[t], digits[t]);
}

RF_GPU_KERNEL(rf_gpu_root_of_sum, rf_gpu_root_params)
{
    RF_EACH_ELEMENT (i, 1)
        *p->root = rf_exact_sum_root(p->digits);
}
