#include "kernels/gpu/index/gather.h"

#include <string.h>

RF_GPU_FUNCTION bool is_refused(const rf_gpu_gather_params *p, size_t place)
{
    int64_t index = rf_gpu_load_integer(p->index_dtype, p->indices, place);
    return index < p->least || index >= p->rows;
}

/* Goes back to the first, so that the message does not depend on which block is first. */
RF_GPU_FUNCTION void refuse_indices(const rf_gpu_gather_params *p, const rf_gpu_block *block)
{
    size_t place = 0;
    while (!is_refused(p, place))
        place++;
    rf_gpu_fault fault = { (int64_t)place, rf_gpu_load_integer(p->index_dtype, p->indices, place),
                           0 };
    rf_gpu_raise(&block->faults, fault);
}

RF_GPU_KERNEL(rf_gpu_gather, rf_gpu_gather_params)
{
    RF_EACH_ELEMENT (i, p->n_indices)
        if (is_refused(p, i))
            refuse_indices(p, block);
    RF_GPU_FOR_WORDS(p->word, {
        element zeros;
        memset(&zeros, 0, sizeof zeros);
        RF_EACH_ELEMENT (i, p->count) {
            rf_gpu_division column = rf_gpu_divide(i, p->width);
            rf_gpu_division pick = rf_gpu_divide(column.quotient, p->picks);
            size_t place =
                rf_gpu_divide(pick.quotient, p->tables).quotient * p->picks.value + pick.rest;
            size_t row = (size_t)rf_gpu_load_integer(p->index_dtype, p->indices, place);
            size_t at = (pick.quotient * (size_t)p->rows + row) * p->width.value + column.rest;
            element picked = zeros;
            if (row < (size_t)p->rows)
                picked = ((const element *)p->params)[at];
            ((element *)p->out)[i] = picked;
        }
    });
}

RF_GPU_KERNEL(rf_gpu_collect, rf_gpu_collect_params)
{
    RF_GPU_FOR_WORDS(
        p->word, RF_EACH_ELEMENT (i, p->count) {
            rf_gpu_division column = rf_gpu_divide(i, p->width);
            size_t place = (size_t)p->places[column.quotient], row = place >> p->shard_bits;
            size_t shard = place - (row << p->shard_bits), own = shard - p->first_shard;
            rf_gpu_fault fault = { (int64_t)column.quotient, 0, 0 };
            if (shard >= p->n_shards || (own < RF_GPU_MOST_SHARDS && row >= p->rows[own]))
                rf_gpu_raise(&block->faults, fault);
            else if (own < RF_GPU_MOST_SHARDS)
                ((element *)p->out)[i] =
                    ((const element *)p->shards[own])[row * p->width.value + column.rest];
        });
}

RF_GPU_KERNEL(rf_gpu_deal, rf_gpu_deal_params)
{
    RF_GPU_FOR_WORDS(
        p->word, RF_EACH_ELEMENT (i, p->count) {
            rf_gpu_division column = rf_gpu_divide(i, p->width);
            ((element *)p->targets[column.quotient])[column.rest] = ((const element *)p->rows)[i];
        });
}
