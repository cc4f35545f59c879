/* Where the pixels of a flipped and shifted image come from, along one axis. */
#ifndef RF_KERNELS_COMMON_WARP_H
#define RF_KERNELS_COMMON_WARP_H

#include "kernels/common/function.h"

#define RF_WARP_MOST_SHIFT 0x1p31
#define RF_WARP_OUTSIDE (-1)

/* The values of rf_fill_mode. */
enum {
    RF_WARP_REFLECT,
    RF_WARP_CONSTANT,
    RF_WARP_NEAREST,
    RF_WARP_WRAP,
};

/* Output i takes `weight` of what stands at i + offset. */
typedef struct rf_warp_tap {
    int64_t length, offset;
    double weight;
    bool flip;
    int fill_mode;
} rf_warp_tap;

/* How many an axis has: one for a whole shift, and otherwise two. */
RF_GPU_FUNCTION int rf_warp_taps(double shift)
{
    return shift == floor(shift) ? 1 : 2;
}

RF_GPU_FUNCTION rf_warp_tap rf_warp_tap_of(int64_t length, double shift, bool flip, int fill_mode,
                                           int which)
{
    double whole = floor(-shift), fraction = -shift - whole;
    rf_warp_tap tap = { length, (int64_t)whole + which, which ? fraction : 1 - fraction, flip,
                        fill_mode };
    return tap;
}

RF_GPU_FUNCTION int64_t rf_warp_bring_inside(rf_warp_tap tap, int64_t index)
{
    if (tap.fill_mode == RF_WARP_NEAREST)
        return index < 0 ? 0 : tap.length - 1;
    int64_t period = tap.fill_mode == RF_WARP_WRAP ? tap.length : 2 * tap.length;
    index = (index % period + period) % period;
    return index < tap.length ? index : 2 * tap.length - 1 - index;
}

RF_GPU_FUNCTION int64_t rf_warp_source(rf_warp_tap tap, int64_t output)
{
    int64_t index = output + tap.offset;
    if (index < 0 || index >= tap.length) {
        if (tap.fill_mode == RF_WARP_CONSTANT)
            return RF_WARP_OUTSIDE;
        index = rf_warp_bring_inside(tap, index);
    }
    return tap.flip ? tap.length - 1 - index : index;
}

#endif
