/* A convolution by Winograd's minimal filtering. A block of tiles is taken to the points, where
 * each point has a matrix product of its own:
 *
 *     tiles [count, filters] = patches [count, channels] x filter [channels, filters]
 *
 * The filter's gradient is patches^T x tiles. The images' gradient is a convolution of y's, with
 * the filter turned by half a circle and transposed. */
#include <assert.h>
#include <string.h>

#include "kernels/cpu/image/conv_method.h"
#include "kernels/cpu/image/winograd.h"
#include "kernels/cpu/lanes.h"

#define BLOCK_TILES 64
#define SUM_BLOCK_TILES 128 /* more, since each block's sum is transformed and added */
#define SKEW 16 /* floats between the points' matrices, to spread them over the cache's sets */
#define FEW_CHANNELS 64 /* up to which a transform ends before its own prefetches are of use */
#define MAX_FILTER_BYTES 0x1p26

/* What a transform costs for each number at the points, in multiply-adds of a product. */
#define TRANSFORM_COST 12
#define FILTER_COST 32

typedef struct {
    float *data;
    int64_t height, width, channels;
} images;

/* A pass as a convolution from `in` to `out`, with the padding above and to the left of `in`. */
typedef struct {
    images in, out;
    int64_t top, left, taps, side, points;
    int64_t tiles_down, tiles_across, tiles, block;
} pass;

static int64_t divide_up(int64_t count, int64_t size)
{
    return (count + size - 1) / size;
}

static pass pass_of(const rf_conv *group)
{
    const rf_window *w = &group->window;
    images x = { group->data[RF_CONV_X], w->y.in, w->x.in, w->channels };
    images y = { group->data[RF_CONV_Y], w->y.out, w->x.out, group->filters };
    int64_t taps = w->y.taps;
    pass p = group->result == RF_CONV_X
                 ? (pass){ y, x, taps - 1 - w->y.before, taps - 1 - w->x.before, .taps = taps }
                 : (pass){ x, y, w->y.before, w->x.before, .taps = taps };
    p.side = rf_winograd_side(taps);
    p.points = p.side * p.side;
    p.tiles_down = divide_up(p.out.height, RF_WINOGRAD_TILE);
    p.tiles_across = divide_up(p.out.width, RF_WINOGRAD_TILE);
    p.tiles = w->batch * p.tiles_down * p.tiles_across;
    int64_t most = group->result == RF_CONV_FILTER ? SUM_BLOCK_TILES : BLOCK_TILES;
    p.block = divide_up(p.tiles, divide_up(p.tiles, most));
    return p;
}

static bool is_plain(const rf_window_axis *axis)
{
    return axis->stride == 1 && axis->dilation == 1 && (axis->taps == 3 || axis->taps == 5);
}

bool rf_conv_suits_winograd(const rf_conv *group)
{
    const rf_window *w = &group->window;
    if (group->dtype != RF_FLOAT32 || !is_plain(&w->y) || !is_plain(&w->x) ||
        w->y.taps != w->x.taps || w->channels < RF_LANES || group->filters < RF_LANES)
        return false;
    pass p = pass_of(group);
    double pairs = (double)w->channels * (double)group->filters;
    double per_tile = pairs + TRANSFORM_COST * (double)(w->channels + group->filters);
    double cost = (double)p.points * ((double)p.tiles * per_tile + FILTER_COST * pairs);
    double direct = (double)(w->batch * w->y.out * w->x.out) * (double)(p.taps * p.taps) * pairs;
    return cost < 0.8 * direct && (double)p.points * pairs * sizeof(float) <= MAX_FILTER_BYTES;
}

/* ---- Memory ---- */

typedef struct {
    float *at[RF_WINOGRAD_MAX_POINTS];
} cells;

/* Cuts `count` matrices of `size` floats from *memory, which may be NULL to measure them. */
static cells take_matrices(float *memory, int64_t *used, int64_t count, int64_t size)
{
    cells matrices = { 0 };
    for (int64_t i = 0; i < count; i++, *used += divide_up(size, 2 * SKEW) * 2 * SKEW + SKEW)
        matrices.at[i] = memory ? memory + *used : NULL;
    return matrices;
}

static cells take_filter_points(const pass *p, float *memory, int64_t *used)
{
    return take_matrices(memory, used, p->points, p->in.channels * p->out.channels);
}

static cells taps_of(const pass *p, float *filter)
{
    cells taps = { 0 };
    for (int64_t i = 0; i < p->taps * p->taps; i++)
        taps.at[i] = filter + i * p->in.channels * p->out.channels;
    return taps;
}

typedef struct {
    cells patches, tiles, filter; /* at the points; the filter only if it is the result */
    float *taps;                  /* room for a filter */
    float *outside;               /* for each thread, a pixel that stands for those outside */
    int64_t floats;
} workspace_layout;

static int64_t outside_floats(const pass *p)
{
    return divide_up(RF_MAX(p->in.channels, p->out.channels), SKEW) * SKEW;
}

static workspace_layout lay_out(const rf_conv *group, const pass *p, float *memory)
{
    workspace_layout w = { 0 };
    int64_t filter = p->taps * p->taps * p->in.channels * p->out.channels;
    w.patches = take_matrices(memory, &w.floats, p->points, p->block * p->in.channels);
    w.tiles = take_matrices(memory, &w.floats, p->points, p->block * p->out.channels);
    if (group->result == RF_CONV_FILTER)
        w.filter = take_filter_points(p, memory, &w.floats);
    w.outside = take_matrices(memory, &w.floats, 1, group->threads * outside_floats(p)).at[0];
    if (group->result != RF_CONV_Y)
        w.taps = take_matrices(memory, &w.floats, 1, filter).at[0];
    return w;
}

static bool plan_memory(const rf_conv *group, rf_conv_plan *out)
{
    pass p = pass_of(group);
    int64_t filter = 0;
    take_filter_points(&p, NULL, &filter);
    *out = (rf_conv_plan){
        .filter_bytes = group->result == RF_CONV_FILTER ? rf_conv_bytes(group, RF_CONV_FILTER)
                                                        : (size_t)filter * sizeof(float),
        .workspace_bytes = (size_t)lay_out(group, &p, NULL).floats * sizeof(float),
    };
    return true;
}

/* ---- The filter ---- */

static void turn_filter(const pass *p, const float *filter, float *turned)
{
    int64_t rows = p->out.channels, columns = p->in.channels, taps = p->taps * p->taps;
    for (int64_t tap = 0; tap < taps; tap++, turned += rows * columns) {
        const float *matrix = filter + (taps - 1 - tap) * rows * columns;
        for (int64_t top = 0; top < rows; top += RF_LANES)
            for (int64_t j = 0; j < columns; j++)
                for (int64_t i = top; i < RF_MIN(top + RF_LANES, rows); i++)
                    turned[j * rows + i] = matrix[i * columns + j];
    }
}

typedef struct {
    const pass *p;
    rf_winograd_step step;
    const cells *from, *to;
} filter_work;

/* Counts the pairs of channels in units of SKEW, so that threads write whole cache lines. */
static void transform_pairs(const void *context, size_t share, int64_t first, int64_t count)
{
    (void)share;
    const filter_work *work = context;
    int64_t pairs = work->p->in.channels * work->p->out.channels, at = first * SKEW;
    int64_t end = first + count == pairs / SKEW ? pairs : at + count * SKEW;
    rf_winograd_transform(work->step, work->p->taps, end - at,
                          &(rf_winograd_square){ work->from->at, at },
                          &(rf_winograd_square){ work->to->at, at });
}

static void transform_filter(const rf_conv *group, const pass *p, rf_winograd_step step,
                             const cells *from, const cells *to)
{
    rf_conv_share(group, p->in.channels * p->out.channels / SKEW, transform_pairs,
                  &(filter_work){ p, step, from, to });
}

static bool convert_filter(const rf_conv *group, const rf_conv_plan *plan, const void *from,
                           void *to, void *workspace)
{
    if (group->result == RF_CONV_FILTER) {
        memcpy(to, from, plan->filter_bytes);
        return true;
    }
    pass p = pass_of(group);
    float *filter = (float *)from;
    if (group->result == RF_CONV_X) {
        filter = lay_out(group, &p, workspace).taps;
        turn_filter(&p, from, filter);
    }
    cells taps = taps_of(&p, filter), points = take_filter_points(&p, to, &(int64_t){ 0 });
    transform_filter(group, &p, RF_FILTER_TO_POINTS, &taps, &points);
    return true;
}

/* ---- The images ---- */

/* The tiles [first, first + count). */
typedef struct {
    const rf_conv *group;
    const pass *p;
    const workspace_layout *w;
    int64_t first, count;
    rf_winograd_step step; /* that is being taken */
} tile_block;

/* The pixels of a square, with `outside` for those that the image lacks. */
static void find_pixels(const images *im, int64_t image, int64_t top, int64_t left, int64_t side,
                        float *outside, cells *out)
{
    float **cell = out->at;
    for (int64_t y = top; y < top + side; y++) {
        int64_t width = y >= 0 && y < im->height ? im->width : 0;
        int64_t start = (image * im->height + y) * im->width;
        for (int64_t x = left; x < left + side; x++)
            *cell++ = x >= 0 && x < width ? im->data + (start + x) * im->channels : outside;
    }
}

/* Asks for a tile's worth of pixels, from pixel `start` of the batch on. */
RF_INLINE void prefetch_tile(const images *im, int64_t start)
{
    for (int64_t y = 0; y < RF_WINOGRAD_TILE; y++)
        for (int64_t at = 0; at < RF_WINOGRAD_TILE * im->channels; at += RF_LINE_FLOATS)
            __builtin_prefetch(im->data + (start + y * im->width) * im->channels + at, 0, 2);
}

static void transform_tiles(const void *context, size_t share, int64_t first, int64_t count)
{
    const tile_block *b = context;
    const pass *p = b->p;
    const workspace_layout *w = b->w;
    const rf_winograd_step step = b->step;
    float *outside = w->outside + (int64_t)share * outside_floats(p);
    bool patches = step == RF_PATCH_TO_POINTS, back = step == RF_POINTS_TO_TILE;
    const images im = patches ? p->in : p->out;
    int64_t side = patches ? p->side : RF_WINOGRAD_TILE;
    memset(outside, 0, (size_t)im.channels * sizeof(float));
    cells corner, at_edge; /* a square that is all inside is the first corner's, moved */
    find_pixels(&im, 0, 0, 0, side, outside, &corner);
    for (int64_t tile = b->first + first; tile < b->first + first + count; tile++) {
        int64_t row = tile / p->tiles_across, image = row / p->tiles_down;
        int64_t top = row % p->tiles_down * RF_WINOGRAD_TILE - (patches ? p->top : 0);
        int64_t left = tile % p->tiles_across * RF_WINOGRAD_TILE - (patches ? p->left : 0);
        int64_t start = (image * im.height + top) * im.width + left;
        rf_winograd_square pixels = { corner.at, start * im.channels };
        if (top < 0 || left < 0 || top + side > im.height || left + side > im.width) {
            find_pixels(&im, image, top, left, side, outside, &at_edge);
            pixels = (rf_winograd_square){ at_edge.at, 0 };
        }
        if (b->group->prefetches && im.channels <= FEW_CHANNELS)
            prefetch_tile(&im, start + side * im.width);
        rf_winograd_square points = { patches ? w->patches.at : w->tiles.at,
                                      (tile - b->first) * im.channels };
        rf_winograd_transform(step, p->taps, im.channels, back ? &points : &pixels,
                              back ? &pixels : &points);
    }
}

/* Takes the tiles, or their patches, to the points or back. */
static void transform_block(tile_block b, rf_winograd_step step)
{
    b.step = step;
    rf_conv_share(b.group, b.count, transform_tiles, &b);
}

static void multiply_at_points(const void *context, size_t share, int64_t first, int64_t count)
{
    (void)share;
    const tile_block *b = context;
    cells filter = take_filter_points(b->p, b->group->data[RF_CONV_FILTER], &(int64_t){ 0 });
    const int64_t mnk[] = { b->count, b->p->out.channels, b->p->in.channels };
    for (int64_t i = first; i < first + count; i++)
        rf_conv_multiply(RF_FLOAT32, mnk, b->w->patches.at[i], false, filter.at[i], false,
                         b->w->tiles.at[i], 1);
}

static void convolve_block(tile_block b)
{
    transform_block(b, RF_PATCH_TO_POINTS);
    rf_conv_share(b.group, b.p->points, multiply_at_points, &b);
    transform_block(b, RF_POINTS_TO_TILE);
}

static void sum_at_points(const void *context, size_t share, int64_t first, int64_t count)
{
    (void)share;
    const tile_block *b = context;
    const int64_t mnk[] = { b->p->in.channels, b->p->out.channels, b->count };
    for (int64_t i = first; i < first + count; i++)
        rf_conv_multiply(RF_FLOAT32, mnk, b->w->patches.at[i], true, b->w->tiles.at[i], false,
                         b->w->filter.at[i], 1);
}

static void sum_block(tile_block b)
{
    const rf_conv *group = b.group;
    const pass *p = b.p;
    const workspace_layout *w = b.w;
    transform_block(b, RF_PATCH_TO_POINTS);
    transform_block(b, RF_TILE_TO_POINTS);
    rf_conv_share(group, p->points, sum_at_points, &b);
    cells term = taps_of(p, w->taps);
    transform_filter(group, p, RF_POINTS_TO_FILTER, &w->filter, &term);
    rf_conv_accumulate(RF_FLOAT32, group->data[RF_CONV_FILTER], w->taps,
                       rf_conv_bytes(group, RF_CONV_FILTER));
}

static bool run(const rf_conv *group, const rf_conv_plan *plan, void *workspace)
{
    (void)plan;
    assert(workspace); /* or lay_out() would only measure */
    pass p = pass_of(group);
    workspace_layout w = lay_out(group, &p, workspace);
    for (int64_t first = 0; first < p.tiles; first += p.block) {
        const tile_block b = { group, &p, &w, first, .count = RF_MIN(p.block, p.tiles - first) };
        (group->result == RF_CONV_FILTER ? sum_block : convolve_block)(b);
    }
    return true;
}

const rf_conv_method rf_conv_by_winograd = { plan_memory, convert_filter, run,
                                             .shares_groups = { true, true, true } };
