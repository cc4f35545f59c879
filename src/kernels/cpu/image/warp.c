#include "kernels/cpu/image/warp.h"

#include <math.h>
#include <string.h>

#include "kernels/cpu/blocks.h"
#include "kernels/cpu/dtypes.h"

#define OUTSIDE (-1)

/* Along one axis of one image, output i takes `weight` of what stands at i + offset. */
typedef struct {
    int64_t length, offset;
    double weight;
    bool flip;
    rf_fill_mode fill_mode;
} tap;

static int64_t wrap(int64_t index, int64_t period)
{
    return (index % period + period) % period;
}

static int64_t bring_inside(const tap *t, int64_t index)
{
    if (t->fill_mode == RF_FILL_NEAREST)
        return index < 0 ? 0 : t->length - 1;
    if (t->fill_mode == RF_FILL_WRAP)
        return wrap(index, t->length);
    index = wrap(index, 2 * t->length);
    return index < t->length ? index : 2 * t->length - 1 - index;
}

static inline int64_t source_of(const tap *t, int64_t output)
{
    int64_t index = output + t->offset;
    if (index < 0 || index >= t->length) {
        if (t->fill_mode == RF_FILL_CONSTANT)
            return OUTSIDE;
        index = bring_inside(t, index);
    }
    return t->flip ? t->length - 1 - index : index;
}

typedef struct {
    const rf_warp *warp;
    const rf_tensor *in, *out;
} warp_job;

/* Returns their number: one for a whole shift, and otherwise two. */
static int find_taps(const warp_job *job, size_t image, size_t axis, tap taps[2])
{
    const rf_warp *warp = job->warp;
    double position = -warp->shifts[2 * image + axis], whole = floor(position);
    taps[0] = taps[1] = (tap){ job->in->shape.dims[1 + axis], (int64_t)whole, position - whole,
                               warp->flips[2 * image + axis], warp->fill_mode };
    taps[0].weight = 1 - taps[1].weight;
    taps[1].offset++;
    return position == whole ? 1 : 2;
}

static void add_term(const warp_job *job, size_t start, const tap *down, const tap *across)
{
    int64_t channels = job->in->shape.dims[3];
    bool adjoint = job->warp->adjoint;
    RF_FOR_FLOATS(job->in->dtype, {
        const element *in = (const element *)job->in->data + start;
        element *out = (element *)job->out->data + start;
        element weight = (element)(down->weight * across->weight);
        element fill = (element)job->warp->fill_value;
        for (int64_t row = 0, here = 0; row < down->length; row++) {
            int64_t y = source_of(down, row);
            for (int64_t column = 0; column < across->length; column++, here += channels) {
                int64_t x = source_of(across, column), there = (y * across->length + x) * channels;
                bool inside = y != OUTSIDE && x != OUTSIDE;
                for (int64_t c = 0; !adjoint && c < channels; c++)
                    out[here + c] += weight * (inside ? in[there + c] : fill);
                for (int64_t c = 0; adjoint && inside && c < channels; c++)
                    out[there + c] += weight * in[here + c];
            }
        }
    });
}

static void warp_images(const void *context, size_t first, size_t count)
{
    const warp_job *job = context;
    size_t bytes = rf_tensor_row_bytes(job->in);
    for (size_t image = first; image < first + count; image++) {
        tap down[2], across[2];
        int n_down = find_taps(job, image, 0, down), n_across = find_taps(job, image, 1, across);
        memset((char *)job->out->data + image * bytes, 0, bytes);
        for (int i = 0; i < n_down; i++)
            for (int j = 0; j < n_across; j++)
                add_term(job, image * bytes / rf_dtype_size(job->in->dtype), &down[i], &across[j]);
    }
}

void rf_warp_images(const rf_warp *warp, const rf_tensor *in, const rf_tensor *out, int threads)
{
    size_t images = (size_t)in->shape.dims[0], count = rf_tensor_count(in);
    if (count)
        rf_for_blocks(threads, images, RF_BLOCK_ELEMENTS / (count / images) + 1, warp_images,
                      &(warp_job){ warp, in, out });
}
