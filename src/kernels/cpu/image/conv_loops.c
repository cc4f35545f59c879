/* A convolution as plain loops. It serves what no faster method takes: integers, and several sets
 * of channels. */
#include <string.h>

#include "kernels/cpu/dtypes.h"
#include "kernels/cpu/image/conv_method.h"
#include "kernels/cpu/vectorize.h"

/* Where one pixel of x, one tap of the filter and one pixel of y meet, in elements. */
typedef struct {
    int64_t x, filter, y;
} offsets;

/* Runs `statement` for each channel i of x, weight k and channel j of y that meet. With one channel
 * and one filter in each set, the three are the same, and the loop is one that vectorises. */
#define FOR_EACH_PRODUCT(statement)                                         \
    if (depth == 1 && width == 1) {                                         \
        _Pragma("omp simd") for (int64_t i = 0; i < filters; i++)           \
        {                                                                   \
            int64_t j = i, k = i;                                           \
            statement;                                                      \
        }                                                                   \
    } else {                                                                \
        for (int64_t set = 0; set < conv->sets; set++)                      \
            for (int64_t d = 0, i = set * depth; d < depth; d++, i++)       \
                for (int64_t j = set * width; j < (set + 1) * width; j++) { \
                    int64_t k = d * filters + j;                            \
                    statement;                                              \
                }                                                           \
    }

#define MULTIPLY_AND_ADD                                                     \
    {                                                                        \
        element *x = (element *)conv->data[RF_CONV_X] + at.x;                \
        element *filter = (element *)conv->data[RF_CONV_FILTER] + at.filter; \
        element *y = (element *)conv->data[RF_CONV_Y] + at.y;                \
        if (conv->result == RF_CONV_Y) {                                     \
            FOR_EACH_PRODUCT(y[j] += x[i] * filter[k])                       \
        } else if (conv->result == RF_CONV_X) {                              \
            FOR_EACH_PRODUCT(x[i] += y[j] * filter[k])                       \
        } else {                                                             \
            FOR_EACH_PRODUCT(filter[k] += x[i] * y[j])                       \
        }                                                                    \
    }

/* Adds what one tap contributes along one row of y, which is counted through all images. */
RF_VECTORIZED static void add_tap(const rf_conv *conv, int64_t row, int64_t tap_y, int64_t tap_x)
{
    const rf_window *w = &conv->window;
    int64_t filters = conv->filters, depth = w->channels / conv->sets, width = filters / conv->sets;
    int64_t source_y = rf_window_source(&w->y, row % w->y.out, tap_y);
    if (source_y < 0 || source_y >= w->y.in)
        return;
    int64_t first_pixel = (row / w->y.out * w->y.in + source_y) * w->x.in;
    for (int64_t column = 0; column < w->x.out; column++) {
        int64_t source_x = rf_window_source(&w->x, column, tap_x);
        if (source_x < 0 || source_x >= w->x.in)
            continue;
        offsets at = { (first_pixel + source_x) * w->channels,
                       (tap_y * w->x.taps + tap_x) * depth * filters,
                       (row * w->x.out + column) * filters };
        RF_FOR_FLOATS(conv->dtype, MULTIPLY_AND_ADD);
        RF_FOR_DTYPE(conv->dtype, RF_INT32, uint32_t, uint32_t, MULTIPLY_AND_ADD); /* to wrap */
    }
}

static bool plan_filter(const rf_conv *group, rf_conv_plan *out)
{
    *out = (rf_conv_plan){ NULL, rf_conv_bytes(group, RF_CONV_FILTER), 0 };
    return true;
}

static bool run(const rf_conv *group, const rf_conv_plan *plan, void *workspace)
{
    (void)plan, (void)workspace;
    const rf_window *w = &group->window;
    if (group->result != RF_CONV_FILTER)
        memset(group->data[group->result], 0, rf_conv_bytes(group, group->result));
    for (int64_t row = 0; row < w->batch * w->y.out; row++)
        for (int64_t tap_y = 0; tap_y < w->y.taps; tap_y++)
            for (int64_t tap_x = 0; tap_x < w->x.taps; tap_x++)
                add_tap(group, row, tap_y, tap_x);
    return true;
}

const rf_conv_method rf_conv_by_loops = { plan_filter, .run = run };
