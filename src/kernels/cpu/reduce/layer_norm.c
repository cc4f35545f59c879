#include "kernels/cpu/reduce/layer_norm.h"

#include <string.h>
#include <tgmath.h>

#include "kernels/cpu/blocks.h"
#include "kernels/cpu/dtypes.h"
#include "kernels/cpu/reduce/bias.h"
#include "kernels/cpu/reduce/row_fold.h"
#include "kernels/cpu/vectorize.h"

/* A row's sums wait for each other, so each is taken for this many rows before the next. */
#define GROUP 8
#define LEAST_BLOCK_ROWS 32 /* which bounds the partial sums, to a sixteenth of x */

typedef struct {
    rf_dtype dtype;
    const rf_layer_norm_call *n;
    void *partial_sums; /* [blocks, 2, columns]: of dscale and doffset */
} norm_job;

static size_t block_rows(const rf_layer_norm_call *n)
{
    return RF_MAX(RF_BLOCK_ELEMENTS / 4 / RF_MAX(n->columns, 1), LEAST_BLOCK_ROWS);
}

static size_t blocks_of(const rf_layer_norm_call *n)
{
    return (n->rows + block_rows(n) - 1) / block_rows(n);
}

#define ROW(tensor, i) ((element *)(tensor) + (top + (i)) * width)

/* Declares and sets the mean and the factor r of each row of the group. */
#define MEASURE_GROUP                                                                            \
    element means[GROUP] = { 0 }, factors[GROUP];                                                \
    for (size_t i = 0; n->centers && i < rows; i++)                                              \
        means[i] = RF_ROW_SUM(j, width, ROW(n->x, i)[j]) / (element)width;                       \
    for (size_t i = 0; i < rows; i++) {                                                          \
        const element *x = ROW(n->x, i), mean = means[i];                                        \
        element variance = RF_ROW_SUM(j, width, (x[j] - mean) * (x[j] - mean)) / (element)width; \
        factors[i] = 1 / sqrt(variance + (element)n->epsilon);                                   \
    }

RF_VECTORIZED static void normalize_rows(const void *context, size_t first, size_t count)
{
    const norm_job *job = context;
    const rf_layer_norm_call call = *job->n, *n = &call;
    size_t width = n->columns;
    RF_FOR_FLOATS(job->dtype, {
        const element *scale = n->scale, *offset = n->offset;
        for (size_t top = first; top < first + count; top += GROUP) {
            size_t rows = RF_MIN(GROUP, first + count - top);
            MEASURE_GROUP
            for (size_t i = 0; i < rows; i++) {
                const element *x = ROW(n->x, i), mean = means[i], factor = factors[i];
                element *y = ROW(n->y, i);
                RF_INDEPENDENT
                for (size_t j = 0; j < width; j++)
                    y[j] = (x[j] - mean) * factor * scale[j];
                if (!offset)
                    continue;
                RF_INDEPENDENT
                for (size_t j = 0; j < width; j++)
                    y[j] += offset[j];
            }
        }
    });
}

void rf_layer_norm_forward(rf_dtype dtype, const rf_layer_norm_call *n, int threads)
{
    rf_for_blocks(threads, n->rows, block_rows(n), normalize_rows, &(norm_job){ dtype, n, NULL });
}

RF_VECTORIZED static void backprop_rows(const void *context, size_t first, size_t count)
{
    const norm_job *job = context;
    const rf_layer_norm_call call = *job->n, *n = &call;
    size_t width = n->columns;
    RF_FOR_FLOATS(job->dtype, {
        const element *scale = n->scale;
        element *dscale = (element *)job->partial_sums + first / block_rows(n) * 2 * width;
        element *doffset = dscale + width;
        memset(dscale, 0, 2 * width * sizeof *dscale);
        for (size_t top = first; top < first + count; top += GROUP) {
            size_t rows = RF_MIN(GROUP, first + count - top);
            MEASURE_GROUP
            element shifts[GROUP] = { 0 }, slopes[GROUP]; /* mean(g) and mean(g * n) */
            for (size_t i = 0; i < rows; i++) {
                const element *x = ROW(n->x, i), *dy = ROW(n->dy, i), mean = means[i];
                if (n->centers)
                    shifts[i] = RF_ROW_SUM(j, width, dy[j] * scale[j]) / (element)width;
                slopes[i] = RF_ROW_SUM(j, width, dy[j] * scale[j] * (x[j] - mean)) * factors[i] /
                            (element)width;
            }
            for (size_t i = 0; i < rows; i++) {
                const element *x = ROW(n->x, i), *dy = ROW(n->dy, i), mean = means[i];
                element *dx = ROW(n->dx, i), factor = factors[i];
                element shift = shifts[i], slope = slopes[i];
                RF_INDEPENDENT
                for (size_t j = 0; j < width; j++) {
                    element normal = (x[j] - mean) * factor, given = dy[j];
                    dx[j] = (given * scale[j] - shift - normal * slope) * factor;
                    dscale[j] += given * normal;
                    doffset[j] += given;
                }
            }
        }
    });
}

size_t rf_layer_norm_scratch_bytes(rf_dtype dtype, const rf_layer_norm_call *n)
{
    return blocks_of(n) * 2 * n->columns * rf_dtype_size(dtype);
}

void rf_layer_norm_backward(rf_dtype dtype, const rf_layer_norm_call *n, void *scratch, int threads)
{
    if (!n->columns)
        return;
    rf_for_blocks(threads, n->rows, block_rows(n), backprop_rows, &(norm_job){ dtype, n, scratch });
    const rf_block partial = { dtype, blocks_of(n), n->columns, 2 * n->columns };
    rf_sum_rows(partial, n->dscale, scratch);
    if (n->centers)
        rf_sum_rows(partial, n->doffset,
                    n->rows ? (char *)scratch + n->columns * rf_dtype_size(dtype) : NULL);
}
