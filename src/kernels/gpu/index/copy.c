#include "kernels/gpu/index/copy.h"

RF_GPU_KERNEL(rf_gpu_strided_copy, rf_gpu_strided_params)
{
    RF_GPU_FOR_WORDS(
        p->word, RF_EACH_ELEMENT (i, p->layout.count) {
            rf_gpu_offsets at = rf_gpu_locate(&p->layout, i);
            *(element *)(p->to + at.of[RF_GPU_TO]) =
                *(const element *)(p->from + at.of[RF_GPU_FROM]);
        });
}

/* Takes a block for each tile. */
RF_GPU_KERNEL(rf_gpu_transpose, rf_gpu_transpose_params)
{
    /* The spare column puts the words of a column into different banks. */
    RF_SHARED uint64_t tile[RF_GPU_TILE][RF_GPU_TILE + 1];
    const int lines_at_once = RF_BLOCK_THREADS / RF_GPU_TILE;

    rf_gpu_division across = rf_gpu_divide(block->index, p->across);
    rf_gpu_division down = rf_gpu_divide(across.quotient, p->down);
    rf_gpu_offsets matrix = rf_gpu_locate(&p->matrices, down.quotient);
    size_t top = down.rest * RF_GPU_TILE, left = across.rest * RF_GPU_TILE;

    RF_EACH_THREAD (t)
        for (int j = t / RF_GPU_TILE, i = t % RF_GPU_TILE; j < RF_GPU_TILE; j += lines_at_once) {
            size_t row = top + (size_t)i, column = left + (size_t)j;
            if (row >= p->rows || column >= p->columns)
                break;
            const char *from =
                p->from + matrix.of[RF_GPU_FROM] + (ptrdiff_t)column * p->from_column;
            tile[i][j] =
                p->word == 4 ? ((const uint32_t *)from)[row] : ((const uint64_t *)from)[row];
        }
    RF_EACH_THREAD (t)
        for (int i = t / RF_GPU_TILE, j = t % RF_GPU_TILE; i < RF_GPU_TILE; i += lines_at_once) {
            size_t row = top + (size_t)i, column = left + (size_t)j;
            if (row >= p->rows || column >= p->columns)
                break;
            char *to = p->to + matrix.of[RF_GPU_TO] + (ptrdiff_t)row * p->to_row;
            if (p->word == 4)
                ((uint32_t *)to)[column] = (uint32_t)tile[i][j];
            else
                ((uint64_t *)to)[column] = tile[i][j];
        }
}

RF_GPU_FUNCTION void copy_part(const rf_gpu_part *part, const rf_gpu_block *block)
{
    RF_GPU_FOR_WORDS(
        part->word, RF_EACH_ELEMENT (i, part->count) {
            rf_gpu_division at = rf_gpu_divide(i, part->width);
            ((element *)(part->to + at.quotient * part->to_stride))[at.rest] =
                ((const element *)(part->from + at.quotient * part->from_stride))[at.rest];
        });
}

RF_GPU_KERNEL(rf_gpu_parts_copy, rf_gpu_parts_params)
{
    int k = 0;
    while (block->index >= p->parts[k].end_block)
        k++;
    size_t first = k ? p->parts[k - 1].end_block : 0;
    rf_gpu_block within_part = *block;
    within_part.index -= first;
    within_part.count = p->parts[k].end_block - first;
    copy_part(&p->parts[k], &within_part);
}

RF_GPU_KERNEL(rf_gpu_fill, rf_gpu_fill_params)
{
    RF_GPU_FOR_SIZES(
        p->size, RF_EACH_ELEMENT (i, p->count) { ((element *)p->to)[i] = (element)p->bits; });
}

RF_GPU_KERNEL(rf_gpu_one_hot, rf_gpu_one_hot_params)
{
    RF_GPU_FOR_SIZES(p->size, {
        element on = *(const element *)p->on, off = *(const element *)p->off;
        RF_EACH_ELEMENT (i, p->count) {
            rf_gpu_division inner = rf_gpu_divide(i, p->inner);
            rf_gpu_division depth = rf_gpu_divide(inner.quotient, p->depth);
            size_t place = depth.quotient * p->inner.value + inner.rest;
            size_t index = (size_t)rf_gpu_load_integer(p->index_dtype, p->indices, place);
            ((element *)p->out)[i] = index == depth.rest ? on : off;
        }
    });
}
