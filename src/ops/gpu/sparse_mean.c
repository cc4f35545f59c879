/* Sums of sparse gradients. The host merges the ids, and tells a kernel which rows add up to which.
 */
#include "ops/replica/sparse_mean.h"
#include "graph/gpu_op.h"
#include "kernels/gpu/index/sparse_mean.h"

static void prepare(rf_gpu_call *call)
{
    call->scratch_bytes = rf_row_sums_list_bytes(call->args);
    call->staging_bytes = rf_row_sums_bytes(call->args);
}

static rf_status launch(const rf_gpu_call *call)
{
    const rf_kernel_args *lender = rf_row_sums_lender(call->args);
    rf_row_sums rows;
    RF_TRY(rf_row_sums_list(call->args, lender->staging, &rows));
    if (!rows.count)
        return RF_OK;
    size_t term_bytes = (size_t)((const char *)rows.sums - (const char *)rows.terms);
    RF_TRY(rf_gpu_copy(call, lender->scratch, rows.terms,
                       term_bytes + rows.count * sizeof *rows.sums));
    rows.terms = lender->scratch;
    rows.sums = (const rf_row_sum *)((const char *)lender->scratch + term_bytes);

    const rf_tensor *values = call->args->in;
    size_t width = rf_tensor_row_bytes(values) / rf_dtype_size(values->dtype);
    const rf_gpu_sparse_mean_params p = { values->dtype, rows.count * width,
                                          rf_gpu_divisor_of(width), rows };
    return rf_gpu_launch_over(call, &rf_gpu_sparse_mean, p.count, &p);
}

/* The values come first, and only they are on the GPU. */
#define ALL_BUT_VALUES (~1U)

static const rf_gpu_op sparse_mean_ops[] = {
    { "RfReplicaSparseMean", .host_inputs = ALL_BUT_VALUES, .host_outputs = ALL_BUT_VALUES,
      .prepare = prepare, .launch = launch },
    { "RfSparseSharesSum", .host_inputs = ALL_BUT_VALUES, .host_outputs = ALL_BUT_VALUES,
      .prepare = prepare, .launch = launch },
    { "RfSparseSubtrees", .host_inputs = ALL_BUT_VALUES, .host_outputs = ALL_BUT_VALUES,
      .prepare = prepare, .launch = launch },
};
RF_REGISTER_GPU_OPS(sparse_mean_ops)
