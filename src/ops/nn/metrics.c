#include "rankflow/metrics.h"

#include <inttypes.h>

#include "kernels/cpu/reduce/ranking.h"
#include "ops/basic.h"
#include "ops/math/elementwise.h"
#include "ops/shape.h"

/* ---- InTopKV2 ---- */

static rf_status infer_in_top_k(const rf_infer_args *args)
{
    rf_shape scores = args->in[0].shape, rows;
    if (!rf_shape_merge(scores, rf_shape_of_rank(2), &scores) ||
        !rf_shape_merge(args->in[1].shape, RF_SHAPE(scores.dims[0]), &rows))
        return rf_error(RF_ERR_SHAPE,
                        "the scores have shape %s and the labels %s, expected [batch,classes] and "
                        "[batch]",
                        rf_shape_text(scores).text, rf_shape_text(args->in[1].shape).text);
    args->out[0] = (rf_tensor){ RF_BOOL, rows, NULL };
    return RF_OK;
}

static rf_status compute_in_top_k(const rf_kernel_args *args)
{
    const rf_tensor *in = args->in;
    RF_TRY(rf_indices_check(&in[1], in[0].shape.dims[1], "label"));
    rf_rows_in_top_k(&in[0], &in[1], rf_tensor_int(&in[2], 0), args->out[0].data);
    return RF_OK;
}

static const rf_op_def op_in_top_k = {
    .name = "InTopKV2",
    .symbol = "in_top_k",
    .inputs = { { "predictions", NULL, RF_FLOATS, 0 },
                { "targets", "T", RF_INDICES, 0 },
                { "k", "T", RF_INDICES, RF_INPUT_SCALAR } },
    .n_outputs = 1,
    .infer = infer_in_top_k,
    .compute = compute_in_top_k,
    .gradient = rf_gradient_none,
};
RF_REGISTER_OP(op_in_top_k)

rf_value rf_in_top_k(rf_graph *g, rf_value scores, rf_value labels, int64_t k)
{
    if (k < 1)
        return rf_graph_fail(g,
                             rf_error(RF_ERR_ARGUMENT, "k is %" PRId64 ", expected at least 1", k));
    rf_value most = rf_scalar_like(g, labels, (double)k);
    return rf_graph_add(g, &op_in_top_k, NULL, RF_LIST(scores, labels, most), NULL);
}

/* ---- RfAuc ---- */

static rf_status infer_auc(const rf_infer_args *args)
{
    RF_TRY(rf_infer_same_shape(args));
    args->out[0] = (rf_tensor){ RF_FLOAT64, RF_SCALAR, NULL };
    return RF_OK;
}

static size_t auc_scratch_bytes(const rf_kernel_args *args)
{
    return 2 * rf_tensor_count(&args->in[0]) * sizeof(uint64_t);
}

static rf_status compute_auc(const rf_kernel_args *args)
{
    *(double *)args->out[0].data = rf_area_under_roc(&args->in[0], args->in[1].data, args->scratch);
    return RF_OK;
}

static const rf_op_def op_auc = {
    .name = "RfAuc",
    .label = "auc",
    .symbol = "auc",
    .inputs = { { "scores", "T", RF_FLOATS, 0 }, { "positive", NULL, RF_ONLY(RF_BOOL), 0 } },
    .n_outputs = 1,
    .infer = infer_auc,
    .scratch_bytes = auc_scratch_bytes,
    .compute = compute_auc,
    .gradient = rf_gradient_none,
};
RF_REGISTER_OP(op_auc)

rf_value rf_auc(rf_graph *g, rf_value scores, rf_value positive)
{
    return rf_graph_add(g, &op_auc, NULL, RF_LIST(scores, positive), NULL);
}
