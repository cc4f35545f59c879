/* A convolution as a matrix product. Each output pixel has a patch: the inputs under its window, in
 * the filter's order. Then y [pixels, filters] = patches [pixels, depth] x filter [depth, filters].
 */
#include <string.h>

#include "kernels/conv_method.h"
#include "kernels/dispatch.h"
#include "kernels/gemm.h"
#include "kernels/vectorize.h"

#define BAND_PIXELS 512 /* whose patches exist at one time, unless one row has more */

/* Rows of output, counted through all images. */
typedef struct {
    int64_t first, count;
} band;

static int64_t depth_of(const rf_window *w)
{
    return w->y.taps * w->x.taps * w->channels;
}

static int64_t rows_per_band(const rf_window *w)
{
    return RF_MIN(RF_MAX(BAND_PIXELS / w->x.out, 1), w->batch * w->y.out);
}

static size_t patches_bytes(const rf_conv *conv, int64_t rows)
{
    return (size_t)(rows * conv->window.x.out * depth_of(&conv->window)) *
           rf_dtype_size(conv->dtype);
}

/* ---- Between images and patches ---- */

/* Where one tap meets a row of the image: at `count` output pixels in a row. All is in elements. */
typedef struct {
    int64_t count, channels;
    int64_t in_image, image_step, in_patches, patch_step;
} crossing;

static crossing cross(const rf_window *w, int64_t row, int64_t tap_y, int64_t tap_x)
{
    int64_t y = rf_window_source(&w->y, row % w->y.out, tap_y);
    int64_t x = rf_window_source(&w->x, 0, tap_x), stride = w->x.stride;
    int64_t first = x < 0 ? (stride - 1 - x) / stride : 0;
    int64_t end = RF_MIN((w->x.in - x + stride - 1) / stride, w->x.out);
    return (crossing){
        .count = y >= 0 && y < w->y.in ? end - first : 0,
        .channels = w->channels,
        .in_image = ((row / w->y.out * w->y.in + y) * w->x.in + x + first * stride) * w->channels,
        .image_step = stride * w->channels,
        .in_patches = first * depth_of(w) + (tap_y * w->x.taps + tap_x) * w->channels,
        .patch_step = depth_of(w),
    };
}

/* One channel has a loop of its own, since an inner loop would cost more than its one element. */
#define FOR_EACH_ELEMENT(statement)                                         \
    RF_FOR_FLOATS(dtype, {                                                  \
        element *image = (element *)images + c.in_image;                    \
        element *patch = (element *)patches + c.in_patches;                 \
        for (int64_t k = 0; c.channels == 1 && k < c.count; k++) {          \
            int64_t i = k * c.image_step, p = k * c.patch_step;             \
            statement;                                                      \
        }                                                                   \
        for (int64_t k = 0; c.channels > 1 && k < c.count; k++)             \
            for (int64_t j = 0; j < c.channels; j++) {                      \
                int64_t i = k * c.image_step + j, p = k * c.patch_step + j; \
                statement;                                                  \
            }                                                               \
    })

RF_VECTORIZED static void gather(rf_dtype dtype, crossing c, void *images, void *patches)
{
    FOR_EACH_ELEMENT(patch[p] = image[i]);
}

RF_VECTORIZED static void scatter(rf_dtype dtype, crossing c, void *images, void *patches)
{
    FOR_EACH_ELEMENT(image[i] += patch[p]);
}

static void move_patches(const rf_conv *conv, band rows, char *patches)
{
    const rf_window *w = &conv->window;
    for (int64_t row = 0; row < rows.count; row++, patches += patches_bytes(conv, 1)) {
        for (int64_t tap_y = 0; tap_y < w->y.taps; tap_y++) {
            for (int64_t tap_x = 0; tap_x < w->x.taps; tap_x++) {
                crossing c = cross(w, rows.first + row, tap_y, tap_x);
                if (c.count > 0 && conv->result == RF_CONV_X)
                    scatter(conv->dtype, c, conv->data[RF_CONV_X], patches);
                else if (c.count > 0)
                    gather(conv->dtype, c, conv->data[RF_CONV_X], patches);
            }
        }
    }
}

/* ---- The method ---- */

static rf_gemm_operand operand(void *matrix, bool transpose)
{
    return (rf_gemm_operand){ .matrices.data = matrix, .transpose = transpose };
}

static bool multiply(rf_dtype dtype, const size_t mnk[3], rf_gemm_operand a, rf_gemm_operand b,
                     void *c)
{
    rf_gemm gemm = { dtype, RF_SCALAR, mnk[0], mnk[1], mnk[2], a, b, c, NULL, false };
    return rf_gemm_run(&gemm, rf_gemm_choose(&gemm), 1) == RF_OK;
}

static bool run_band(const rf_conv *conv, band rows, char *patches, void *term)
{
    const rf_window *w = &conv->window;
    size_t pixels = (size_t)(rows.count * w->x.out), depth = (size_t)depth_of(w);
    size_t filters = (size_t)conv->filters;
    void *filter = conv->data[RF_CONV_FILTER];
    char *y = (char *)conv->data[RF_CONV_Y] +
              (size_t)(rows.first * w->x.out) * filters * rf_dtype_size(conv->dtype);

    if (conv->result == RF_CONV_X) {
        bool done = multiply(conv->dtype, (size_t[]){ pixels, depth, filters }, operand(y, false),
                             operand(filter, true), patches);
        move_patches(conv, rows, patches);
        return done;
    }
    memset(patches, 0, patches_bytes(conv, rows.count));
    move_patches(conv, rows, patches);
    if (conv->result == RF_CONV_Y)
        return multiply(conv->dtype, (size_t[]){ pixels, filters, depth }, operand(patches, false),
                        operand(filter, false), y);
    bool done = multiply(conv->dtype, (size_t[]){ depth, filters, pixels }, operand(patches, true),
                         operand(y, false), term);
    rf_conv_accumulate(conv->dtype, filter, term, rf_conv_bytes(conv, RF_CONV_FILTER));
    return done;
}

/* The workspace holds one band's term of the filter's gradient, and then its patches. */
static bool plan_workspace(const rf_conv *group, rf_conv_plan *out)
{
    size_t filter = rf_conv_bytes(group, RF_CONV_FILTER);
    size_t patches = patches_bytes(group, rows_per_band(&group->window));
    *out = (rf_conv_plan){ NULL, filter, rf_align(filter) + patches };
    return true;
}

static bool run(const rf_conv *group, const rf_conv_plan *plan, void *workspace)
{
    const rf_window *w = &group->window;
    if (group->result == RF_CONV_X)
        memset(group->data[RF_CONV_X], 0, rf_conv_bytes(group, RF_CONV_X));
    char *patches = (char *)workspace + rf_align(plan->filter_bytes);
    int64_t rows = w->batch * w->y.out, step = rows_per_band(w);
    for (int64_t first = 0; first < rows; first += step)
        if (!run_band(group, (band){ first, RF_MIN(step, rows - first) }, patches, workspace))
            return false;
    return true;
}

const rf_conv_method rf_conv_by_gemm = { plan_workspace, rf_conv_copy_filter, run };
