/* RfReplicaSparseMean. The host merges the workers' ids, and tells a kernel which rows add up to
 * which. As on the CPU, the worker with the most ids lends its memory for that. */
#include "kernels/gpu/sparse_mean.h"
#include "kernels/cpu/index/id_map.h"
#include "ops/gpu/row_groups.h"
#include "ops/replica/sparse_gradient.h"

enum {
    VALUES,
    IDS,
    WEIGHT
};

/* For up to so many ids of all workers. What comes before `group_of` is copied to the scratch. */
typedef struct {
    rf_gpu_scaled_row *terms;
    void **sums;
    size_t *order, *starts, *group_of;
} tables;

static tables tables_in(void *memory, size_t ids)
{
    tables t = { .terms = memory };
    t.sums = (void **)(t.terms + ids);
    t.order = (size_t *)(t.sums + ids);
    t.starts = t.order + ids;
    t.group_of = t.starts + ids + 1;
    return t;
}

static size_t copied_bytes(size_t ids)
{
    return ids * (sizeof(rf_gpu_scaled_row) + sizeof(void *)) + (2 * ids + 1) * sizeof(size_t);
}

static size_t count_ids(const rf_kernel_args *args)
{
    return rf_tensor_count(&args->in[IDS]);
}

static void prepare(rf_gpu_call *call)
{
    size_t ids = call->args->n_workers * count_ids(call->args);
    call->scratch_bytes = copied_bytes(ids);
    call->staging_bytes = copied_bytes(ids) + ids * sizeof(size_t) + rf_id_map_bytes(ids);
}

/* Lists a worker's rows as the terms from `first` on, and returns their number. The worker gets the
 * sums of the ids that no earlier one has. */
static size_t add_worker(const tables *t, size_t first, rf_id_map *seen, const rf_kernel_args *own,
                         double share)
{
    const int64_t *ids = own->in[IDS].data;
    size_t bytes = rf_tensor_row_bytes(&own->in[VALUES]), before = seen->count;
    size_t count = share > 0 ? count_ids(own) : 0;
    for (size_t i = 0; i < count; i++) {
        t->terms[first + i] =
            (rf_gpu_scaled_row){ (char *)own->in[VALUES].data + i * bytes, share };
        t->group_of[first + i] = rf_id_map_number(seen, ids[i]);
    }
    for (size_t g = before; g < seen->count; g++) {
        t->sums[g] = (char *)own->out[VALUES].data + (g - before) * bytes;
        ((int64_t *)own->out[IDS].data)[g - before] = seen->ids[g];
    }
    own->out[VALUES].shape.dims[0] = own->out[IDS].shape.dims[0] = (int64_t)(seen->count - before);
    return count;
}

static rf_status launch(const rf_gpu_call *call)
{
    const rf_kernel_args *args = call->args, *const *calls = args->calls;
    rf_sparse_totals all;
    RF_TRY(rf_sparse_totals_of(args, &all));
    const tables t = tables_in(all.largest->staging, all.ids),
                 on_gpu = tables_in(all.largest->scratch, all.ids);
    rf_id_map seen = rf_id_map_empty(t.group_of + all.ids, all.ids);
    size_t terms = 0;
    for (size_t w = 0; w < args->n_workers; w++)
        terms += add_worker(&t, terms, &seen, calls[w], rf_sparse_share_of(calls[w], &all));
    if (!terms)
        return RF_OK;
    rf_gpu_sort_by_group(t.group_of, terms, seen.count, t.starts, t.order);
    RF_TRY(rf_gpu_copy(call, on_gpu.terms, t.terms, copied_bytes(all.ids)));

    const rf_tensor *values = &args->in[VALUES];
    size_t width = rf_tensor_row_bytes(values) / rf_dtype_size(values->dtype);
    const rf_gpu_sparse_mean_params p = {
        values->dtype, seen.count * width, rf_gpu_divisor_of(width), on_gpu.terms, on_gpu.starts,
        on_gpu.order,  on_gpu.sums
    };
    return rf_gpu_launch_over(call, &rf_gpu_sparse_mean, p.count, &p);
}

static const rf_gpu_op sparse_mean_ops[] = {
    { "RfReplicaSparseMean", .host_inputs = 1U << WEIGHT, .host_outputs = 1U << IDS,
      .prepare = prepare, .launch = launch },
};
RF_REGISTER_GPU_OPS(sparse_mean_ops)
