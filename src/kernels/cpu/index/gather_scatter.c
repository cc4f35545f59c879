#include "kernels/cpu/index/gather_scatter.h"

#include <string.h>

#include "kernels/cpu/blocks.h"
#include "kernels/cpu/dtypes.h"
#include "kernels/cpu/vectorize.h"

RF_VECTORIZED static bool any_is_outside(const rf_tensor *indices, int64_t least, int64_t bound)
{
    size_t count = rf_tensor_count(indices);
    int64_t outside = 0;
    RF_FOR_INTEGERS(indices->dtype, {
        const element *index = indices->data;
        for (size_t i = 0; i < count; i++)
            outside |= (index[i] < least) | (index[i] >= bound);
    });
    return outside;
}

int64_t rf_indices_find_outside(const rf_tensor *indices, int64_t least, int64_t bound)
{
    if (!any_is_outside(indices, least, bound))
        return -1;
    size_t i = 0;
    while (rf_index_at(indices, i) >= least && rf_index_at(indices, i) < bound)
        i++;
    return (int64_t)i;
}

typedef struct {
    char *out;
    const char *table;
    size_t row_bytes;
    const rf_tensor *indices;
} gather_job;

static void gather_block(const void *context, size_t first, size_t count)
{
    const gather_job job = *(const gather_job *)context;
    for (size_t i = first, last = first + count - 1; i <= last; i++) {
        int64_t row = rf_index_at(job.indices, i);
        int64_t ahead = rf_index_at(job.indices, RF_MIN(i + RF_ROWS_AHEAD, last));
        if (ahead >= 0)
            rf_prefetch_row(job.table + (size_t)ahead * job.row_bytes, job.row_bytes);
        if (row < 0)
            memset(job.out + i * job.row_bytes, 0, job.row_bytes);
        else
            memcpy(job.out + i * job.row_bytes, job.table + (size_t)row * job.row_bytes,
                   job.row_bytes);
    }
}

void rf_gather_rows(void *out, const void *table, size_t row_bytes, const rf_tensor *indices,
                    int threads)
{
    if (row_bytes)
        rf_for_blocks(threads, rf_tensor_count(indices), rf_rows_per_block(row_bytes), gather_block,
                      &(gather_job){ out, table, row_bytes, indices });
}

/* Given SUM(a, b) of two components. */
#define ADD_ROWS(SUM)                                                                    \
    size_t width = row_bytes / sizeof(component);                                        \
    for (size_t i = 0; i < count; i++) {                                                 \
        int64_t row = rf_index_at(indices, i);                                           \
        int64_t ahead = rf_index_at(indices, RF_MIN(i + RF_ROWS_AHEAD, count - 1));      \
        if (ahead >= 0)                                                                  \
            rf_prefetch_row((component *)sums->data + (size_t)ahead * width, row_bytes); \
        if (row < 0)                                                                     \
            continue;                                                                    \
        component *restrict sum = (component *)sums->data + (size_t)row * width;         \
        const component *restrict term = (const component *)terms + i * width;           \
        for (size_t j = 0; j < width; j++)                                               \
            sum[j] = (component)SUM(sum[j], term[j]);                                    \
    }
#define ROUNDING(a, b) ((a) + (b))
#define WRAPPING(a, b) ((uint64_t)(a) + (uint64_t)(b))

RF_VECTORIZED static void add_rows(const rf_tensor *sums, const void *terms,
                                   const rf_tensor *indices)
{
    size_t row_bytes = rf_tensor_row_bytes(sums), count = row_bytes ? rf_tensor_count(indices) : 0;
    RF_FOR_INEXACT(sums->dtype, ADD_ROWS(ROUNDING));
    RF_FOR_INTEGERS(sums->dtype, ADD_ROWS(WRAPPING));
}

void rf_add_rows_by_index(const rf_tensor *sums, const void *terms, const rf_tensor *indices)
{
    add_rows(sums, terms, indices);
}

static inline const void *row_from(const rf_tensor *sources, int source_bits, size_t row_bytes,
                                   int64_t place)
{
    const rf_tensor *source = &sources[(size_t)place & (((size_t)1 << source_bits) - 1)];
    return (const char *)source->data + ((size_t)place >> source_bits) * row_bytes;
}

RF_VECTORIZED static void add_rows_from(const rf_tensor *sums, const rf_tensor *indices,
                                        const rf_tensor *sources, int bits, const rf_tensor *places)
{
    size_t bytes = rf_tensor_row_bytes(sums), count = bytes ? rf_tensor_count(indices) : 0;
    RF_FOR_FLOATS(sums->dtype, {
        size_t width = bytes / sizeof(element);
        for (size_t i = 0; i < count; i++) {
            size_t ahead = RF_MIN(i + RF_ROWS_AHEAD, count - 1);
            int64_t row = rf_index_at(indices, ahead);
            int64_t place = rf_index_at(places, ahead);
            if ((row | place) >= 0) {
                rf_prefetch_row((element *)sums->data + (size_t)row * width, bytes);
                rf_prefetch_row(row_from(sources, bits, bytes, place), bytes);
            }
            row = rf_index_at(indices, i);
            place = rf_index_at(places, i);
            if ((row | place) < 0)
                continue;
            element *restrict sum = (element *)sums->data + (size_t)row * width;
            const element *restrict term = row_from(sources, bits, bytes, place);
            for (size_t j = 0; j < width; j++)
                sum[j] += term[j];
        }
    });
}

void rf_add_rows_from(const rf_tensor *sums, const rf_tensor *indices, const rf_tensor *sources,
                      int source_bits, const rf_tensor *places)
{
    add_rows_from(sums, indices, sources, source_bits, places);
}
