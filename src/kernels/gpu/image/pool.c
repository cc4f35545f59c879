/* A thread makes one element, and its neighbours the next channels. The gradient gathers from the
 * windows that hold a pixel, so overlapping ones need no atomics. */
#include "kernels/gpu/image/pool.h"

typedef struct {
    size_t image, row, column, channel;
} position;

typedef struct {
    size_t first, end;
} range;

RF_GPU_FUNCTION position position_of(size_t i, rf_gpu_divisor height, rf_gpu_divisor width,
                                     rf_gpu_divisor channels)
{
    rf_gpu_division channel = rf_gpu_divide(i, channels);
    rf_gpu_division column = rf_gpu_divide(channel.quotient, width);
    rf_gpu_division row = rf_gpu_divide(column.quotient, height);
    position at = { row.quotient, row.rest, column.rest, channel.rest };
    return at;
}

/* These two give an element's place in x, or in y. */

RF_GPU_FUNCTION size_t pixel_at(const rf_gpu_pool_params *p, position at, size_t row, size_t column)
{
    return ((at.image * p->down.in.value + row) * p->across.in.value + column) * p->channels.value +
           at.channel;
}

RF_GPU_FUNCTION size_t window_at(const rf_gpu_pool_params *p, position at, size_t row,
                                 size_t column)
{
    return ((at.image * p->down.out.value + row) * p->across.out.value + column) *
               p->channels.value +
           at.channel;
}

RF_GPU_FUNCTION range pixels_under(const rf_gpu_pool_axis *axis, size_t window)
{
    int64_t first = (int64_t)(window * axis->stride.value) - axis->before;
    size_t end = (size_t)(first + axis->taps);
    range pixels = { first < 0 ? 0 : (size_t)first, end < axis->in.value ? end : axis->in.value };
    return pixels;
}

RF_GPU_FUNCTION range windows_over(const rf_gpu_pool_axis *axis, size_t pixel)
{
    size_t padded = pixel + (size_t)axis->before, taps = (size_t)axis->taps;
    size_t first = padded < taps ? 0 : rf_gpu_divide(padded - taps, axis->stride).quotient + 1;
    size_t end = rf_gpu_divide(padded, axis->stride).quotient + 1;
    range windows = { first, end < axis->out.value ? end : axis->out.value };
    return windows;
}

RF_GPU_FUNCTION size_t area_of(range rows, range columns)
{
    return (rows.end - rows.first) * (columns.end - columns.first);
}

/* NOLINTBEGIN(bugprone-macro-parentheses): i is declared */
#define EACH_OF(i, within) \
    RF_UNROLL(1)           \
    for (size_t i = (within).first; i < (within).end; i++)
/* NOLINTEND(bugprone-macro-parentheses) */

RF_GPU_KERNEL(rf_gpu_pool, rf_gpu_pool_params)
{
    RF_GPU_FOR_FLOATS(
        p->dtype, RF_EACH_ELEMENT (i, p->count) {
            position at = position_of(i, p->down.out, p->across.out, p->channels);
            range rows = pixels_under(&p->down, at.row),
                  columns = pixels_under(&p->across, at.column);
            element y = p->takes_maxima ? -INFINITY : 0;
            EACH_OF (row, rows)
                EACH_OF (column, columns) {
                    element x = ((const element *)p->x)[pixel_at(p, at, row, column)];
                    y = !p->takes_maxima ? y + x : x > y || isnan(x) ? x : y;
                }
            ((element *)p->y)[i] = p->takes_maxima ? y : y / (element)area_of(rows, columns);
        });
}

/* Whether the pixel `at` is the first of a window to have that window's maximum. */
RF_GPU_FUNCTION bool wins(const rf_gpu_pool_params *p, position at, size_t window, range rows,
                          range columns)
{
    RF_GPU_FOR_FLOATS(p->dtype, {
        const element *x = (const element *)p->x, most = ((const element *)p->y)[window];
        if (x[pixel_at(p, at, at.row, at.column)] != most)
            return false;
        EACH_OF (row, rows)
            EACH_OF (column, columns)
                if (x[pixel_at(p, at, row, column)] == most)
                    return row == at.row && column == at.column;
    });
    return false;
}

RF_GPU_KERNEL(rf_gpu_pool_grad, rf_gpu_pool_params)
{
    RF_GPU_FOR_FLOATS(
        p->dtype, RF_EACH_ELEMENT (i, p->count) {
            position at = position_of(i, p->down.in, p->across.in, p->channels);
            range down = windows_over(&p->down, at.row),
                  across = windows_over(&p->across, at.column);
            element dx = 0;
            EACH_OF (row, down)
                EACH_OF (column, across) {
                    range rows = pixels_under(&p->down, row),
                          columns = pixels_under(&p->across, column);
                    size_t window = window_at(p, at, row, column);
                    element dy = ((const element *)p->dy)[window];
                    if (!p->takes_maxima)
                        dx += dy * (1 / (element)area_of(rows, columns));
                    else if (wins(p, at, window, rows, columns))
                        dx += dy;
                }
            ((element *)p->dx)[i] = dx;
        });
}
