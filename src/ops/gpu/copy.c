#include "ops/gpu/copy.h"

#include <string.h>

#include "ops/gpu/layout.h"

#define LEAST_TILED 8 /* along each axis; with less, most threads of a tile would be idle */

/* The axis along which an operand's elements are neighbours, or NULL. */
static const rf_gpu_axis *dense_axis(const rf_gpu_layout *layout, int operand, size_t size)
{
    for (const rf_gpu_axis *axis = layout->axes; axis < layout->axes + layout->rank; axis++)
        if (axis->strides.of[operand] == (ptrdiff_t)size)
            return axis;
    return NULL;
}

static size_t tiles_along(const rf_gpu_axis *axis)
{
    return (axis->length.value + RF_GPU_TILE - 1) / RF_GPU_TILE;
}

static rf_status transpose(const rf_gpu_call *call, const rf_gpu_strided_params *copy,
                           const rf_gpu_axis *rows, const rf_gpu_axis *columns)
{
    rf_gpu_transpose_params p = {
        .to = copy->to,
        .from = copy->from,
        .word = copy->word,
        .rows = rows->length.value,
        .columns = columns->length.value,
        .to_row = rows->strides.of[RF_GPU_TO],
        .from_column = columns->strides.of[RF_GPU_FROM],
        .across = rf_gpu_divisor_of(tiles_along(columns)),
        .down = rf_gpu_divisor_of(tiles_along(rows)),
        .matrices = RF_GPU_NO_AXES,
    };
    for (int i = 0; i < copy->layout.rank; i++) {
        const rf_gpu_axis *axis = &copy->layout.axes[i];
        if (axis != rows && axis != columns)
            rf_gpu_layout_append(&p.matrices, axis->length.value, axis->strides);
    }
    size_t tiles = p.matrices.count * p.down.value * p.across.value;
    return rf_gpu_launch(call, &rf_gpu_transpose, tiles, &p);
}

/* For a copy whose innermost axis is dense on both sides. */
static void widen_words(rf_gpu_strided_params *p)
{
    rf_gpu_axis *axes = p->layout.axes;
    size_t bytes = axes[0].length.value * p->word;
    uintptr_t multiples = bytes | (uintptr_t)p->to | (uintptr_t)p->from;
    for (int i = 1; i < p->layout.rank; i++)
        multiples |= (uintptr_t)(axes[i].strides.of[RF_GPU_TO] | axes[i].strides.of[RF_GPU_FROM]);
    size_t word = rf_gpu_word_of(multiples);
    axes[0] =
        (rf_gpu_axis){ rf_gpu_divisor_of(bytes / word), { { (ptrdiff_t)word, (ptrdiff_t)word } } };
    p->layout.count = p->layout.count * p->word / word;
    p->word = word;
}

rf_status rf_gpu_copy_strided(const rf_gpu_call *call, const rf_strided *to, const rf_strided *from,
                              rf_shape shape, size_t size)
{
    rf_gpu_strided_params p = { to->data, from->data, size,
                                rf_gpu_layout_of(shape, (rf_strided[]){ *to, *from }, 2) };
    const rf_gpu_axis *columns = dense_axis(&p.layout, RF_GPU_TO, size);
    const rf_gpu_axis *rows = dense_axis(&p.layout, RF_GPU_FROM, size);
    if (rows && columns && rows != columns && size >= sizeof(uint32_t) &&
        RF_MIN(rows->length.value, columns->length.value) >= LEAST_TILED)
        return transpose(call, &p, rows, columns);
    if (rows == p.layout.axes && columns == rows)
        widen_words(&p);
    return rf_gpu_launch_over(call, &rf_gpu_strided_copy, p.layout.count, &p);
}

rf_status rf_gpu_copy_view(const rf_gpu_call *call, const rf_tensor *to, rf_strided from)
{
    rf_strided dense = rf_strided_of(to);
    return rf_gpu_copy_strided(call, &dense, &from, to->shape, rf_dtype_size(to->dtype));
}

rf_status rf_gpu_copy_broadcast(const rf_gpu_call *call, const rf_tensor *to, const rf_tensor *from)
{
    return rf_gpu_copy_view(call, to, rf_strided_broadcast(from, to->shape.rank));
}

rf_status rf_gpu_fill_tensor(const rf_gpu_call *call, const rf_tensor *tensor, const void *element)
{
    rf_gpu_fill_params p = { tensor->data, rf_tensor_count(tensor), rf_dtype_size(tensor->dtype),
                             0 };
    memcpy(&p.bits, element, p.size);
    return rf_gpu_launch_over(call, &rf_gpu_fill, p.count, &p);
}

static size_t blocks_so_far(const rf_gpu_copies *copies)
{
    return copies->count ? copies->params.parts[copies->count - 1].end_block : 0;
}

rf_status rf_gpu_copies_add(rf_gpu_copies *copies, void *to, size_t to_stride, const void *from,
                            size_t from_stride, size_t rows, size_t bytes)
{
    if (!rows || !bytes)
        return RF_OK;
    size_t word = rf_gpu_word_of((uintptr_t)to | (uintptr_t)from | to_stride | from_stride | bytes);
    size_t count = rows * (bytes / word), end = blocks_so_far(copies) + rf_gpu_blocks_for(count);
    copies->params.parts[copies->count++] = (rf_gpu_part){
        to, from, to_stride, from_stride, word, count, rf_gpu_divisor_of(bytes / word), end
    };
    return copies->count == RF_GPU_MOST_PARTS ? rf_gpu_copies_flush(copies) : RF_OK;
}

rf_status rf_gpu_copies_flush(rf_gpu_copies *copies)
{
    size_t blocks = blocks_so_far(copies);
    copies->count = 0;
    return rf_gpu_launch(copies->call, &rf_gpu_parts_copy, blocks, &copies->params);
}
