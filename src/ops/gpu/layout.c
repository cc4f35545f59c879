#include "ops/gpu/layout.h"

#include "kernels/gpu/dtypes.h"

#define WARP 32
#define TERMS_PER_THREAD 4  /* whose loads are under way together */
#define TERMS_PER_SPLIT 16  /* that each thread has left, at least */
#define SPLIT_ABOVE 64      /* terms for each thread; with fewer, a second launch costs more */
#define BLOCKS_TO_FILL 1024 /* about 8 for each multiprocessor of the largest cards */

#define SAME(name) ((int)RF_GPU_##name == (int)RF_##name)
_Static_assert(SAME(FLOAT32) && SAME(FLOAT64) && SAME(INT8) && SAME(UINT8) && SAME(INT16) &&
                   SAME(INT32) && SAME(INT64) && SAME(BOOL) && RF_GPU_MOST_AXES == RF_MAX_RANK,
               "the kernels repeat these, since they cannot include the host's headers");

void rf_gpu_layout_append(rf_gpu_layout *layout, size_t length, rf_gpu_offsets strides)
{
    if (length == 1)
        return;
    layout->count *= length;
    rf_gpu_axis *last = &layout->axes[layout->rank - 1];
    bool continues = true;
    for (int k = 0; k < RF_GPU_MOST_OPERANDS; k++)
        continues &= strides.of[k] == last->strides.of[k] * (ptrdiff_t)last->length.value;
    if (continues)
        last->length = rf_gpu_divisor_of(last->length.value * length);
    else if (last->length.value == 1)
        *last = (rf_gpu_axis){ rf_gpu_divisor_of(length), strides };
    else
        layout->axes[layout->rank++] = (rf_gpu_axis){ rf_gpu_divisor_of(length), strides };
}

rf_gpu_layout rf_gpu_layout_of(rf_shape shape, const rf_strided *operands, size_t count)
{
    rf_gpu_layout layout = RF_GPU_NO_AXES;
    for (int axis = shape.rank - 1; axis >= 0; axis--) {
        rf_gpu_offsets strides = { { 0 } };
        for (size_t k = 0; k < count; k++)
            strides.of[k] = operands[k].strides[axis];
        rf_gpu_layout_append(&layout, (size_t)shape.dims[axis], strides);
    }
    return layout;
}

/* The least power of two that reaches `wanted`, or a whole block. */
static int threads_for(size_t wanted)
{
    int threads = 1;
    while ((size_t)threads < wanted && threads < RF_BLOCK_THREADS)
        threads *= 2;
    return threads;
}

rf_gpu_groups rf_gpu_groups_along_rows(size_t terms)
{
    int size = threads_for(RF_MAX(RF_MIN(terms, WARP), terms / TERMS_PER_THREAD));
    return (rf_gpu_groups){ RF_BLOCK_THREADS / size, size, __builtin_ctz((unsigned)size), 0 };
}

rf_gpu_groups rf_gpu_groups_down_columns(size_t terms, size_t columns)
{
    int most = RF_BLOCK_THREADS / threads_for(RF_MIN(columns, WARP));
    int size = RF_MIN(threads_for(terms / TERMS_PER_THREAD), most), count = RF_BLOCK_THREADS / size;
    return (rf_gpu_groups){ count, size, 0, __builtin_ctz((unsigned)count) };
}

size_t rf_gpu_splits(rf_gpu_groups groups, size_t results, size_t terms)
{
    size_t own = terms / (size_t)groups.size, tiles = rf_gpu_tiles(groups, results);
    if (own <= SPLIT_ABOVE || !tiles || tiles > BLOCKS_TO_FILL)
        return 1;
    return RF_MIN(BLOCKS_TO_FILL / tiles, own / TERMS_PER_SPLIT);
}

size_t rf_gpu_most_partial_results(size_t all_terms)
{
    return RF_MIN(all_terms / TERMS_PER_SPLIT, (size_t)BLOCKS_TO_FILL * RF_BLOCK_THREADS);
}
