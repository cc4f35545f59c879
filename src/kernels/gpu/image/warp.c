#include "kernels/gpu/image/warp.h"

#include "kernels/common/warp.h"

RF_GPU_FUNCTION bool is_allowed(double shift)
{
    return fabs(shift) <= RF_WARP_MOST_SHIFT;
}

/* `index` is 2 * image + axis. A shift that fails the run counts as none. */
RF_GPU_FUNCTION double shift_at(const rf_gpu_warp_params *p, size_t index)
{
    return is_allowed(p->shifts[index]) ? p->shifts[index] : 0;
}

RF_GPU_FUNCTION rf_warp_tap tap_of(const rf_gpu_warp_params *p, size_t index, int which)
{
    int64_t length = (int64_t)(index % 2 ? p->width.value : p->height.value);
    return rf_warp_tap_of(length, shift_at(p, index), p->flips[index], p->fill_mode, which);
}

/* Each adds one pair of taps' terms to `sum`, for the pixel (y, x) of one channel `in`. */

#define PIXEL(row, column) in[((row)*across.length + (column)) * (int64_t)p->channels.value]

#define ADD_SOURCE()                                                               \
    do {                                                                           \
        int64_t row = rf_warp_source(down, y), column = rf_warp_source(across, x); \
        bool is_inside = row != RF_WARP_OUTSIDE && column != RF_WARP_OUTSIDE;      \
        sum += weight * (is_inside ? PIXEL(row, column) : (element)p->fill_value); \
    } while (0)

/* Any number of outputs may have read a pixel, so this searches for them. It is seldom needed,
 * since images are warped before anything that is trained. */
#define ADD_READERS()                                                  \
    for (int64_t row = 0; row < down.length; row++)                    \
        if (rf_warp_source(down, row) == y)                            \
            for (int64_t column = 0; column < across.length; column++) \
                if (rf_warp_source(across, column) == x)               \
    sum += weight * PIXEL(row, column)

RF_GPU_KERNEL(rf_gpu_warp, rf_gpu_warp_params)
{
    RF_EACH_ELEMENT (i, 2 * p->images) {
        rf_gpu_fault fault = { (int64_t)i, 0, p->shifts[i] };
        if (!is_allowed(p->shifts[i]))
            rf_gpu_raise(&block->faults, fault);
    }
    RF_GPU_FOR_FLOATS(
        p->dtype, RF_EACH_ELEMENT (i, p->count) {
            rf_gpu_division channel = rf_gpu_divide(i, p->channels);
            rf_gpu_division in_row = rf_gpu_divide(channel.quotient, p->width);
            rf_gpu_division in_image = rf_gpu_divide(in_row.quotient, p->height);
            size_t image = in_image.quotient,
                   size = p->height.value * p->width.value * p->channels.value;
            int64_t y = (int64_t)in_image.rest, x = (int64_t)in_row.rest;
            const element *in = (const element *)p->in + image * size + channel.rest;
            element sum = 0;
            RF_UNROLL(1)
            for (int j = 0; j < rf_warp_taps(shift_at(p, 2 * image)); j++) {
                RF_UNROLL(1)
                for (int k = 0; k < rf_warp_taps(shift_at(p, 2 * image + 1)); k++) {
                    rf_warp_tap down = tap_of(p, 2 * image, j),
                                across = tap_of(p, 2 * image + 1, k);
                    element weight = (element)(down.weight * across.weight);
                    if (!p->adjoint) {
                        ADD_SOURCE();
                        continue;
                    }
                    ADD_READERS();
                }
            }
            ((element *)p->out)[i] = sum;
        });
}
