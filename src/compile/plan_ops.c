#include "compile/plan_ops.h"

#include <string.h>

/* ---- RfShard ---- */

static const rf_attr_def shard_attr_defs[] = {
    RF_REQUIRED(rf_shard_attrs, variable, STRING), RF_REQUIRED(rf_shard_attrs, dtype, TYPE),
    RF_REQUIRED(rf_shard_attrs, shape, SHAPE),     RF_REQUIRED(rf_shard_attrs, shard_first, INT),
    RF_REQUIRED(rf_shard_attrs, shard_rows, INT),  RF_REQUIRED(rf_shard_attrs, first, INT),
    RF_REQUIRED(rf_shard_attrs, rows, INT),        { 0 },
};

static bool is_within(int64_t first, int64_t count, int64_t outer_first, int64_t outer_count)
{
    return first >= outer_first && count >= 0 && count <= outer_count - (first - outer_first);
}

static rf_status infer_shard(const rf_infer_args *args)
{
    const rf_shard_attrs *a = args->attrs;
    if (!rf_shape_is_known(a->shape) ||
        !is_within(a->shard_first, a->shard_rows, 0, rf_shape_rows(a->shape)) ||
        !is_within(a->first, a->rows, a->shard_first, a->shard_rows))
        return rf_error(RF_ERR_SHAPE, "its rows are not within %s", rf_shape_text(a->shape).text);
    args->out[0] = (rf_tensor){ a->dtype, rf_shape_with_rows(a->shape, a->rows), NULL };
    return RF_OK;
}

const rf_op_def rf_op_shard = {
    .name = "RfShard",
    .n_outputs = 1,
    .attrs = shard_attr_defs,
    .attrs_size = sizeof(rf_shard_attrs),
    .flags = RF_OP_VARIABLE,
    .infer = infer_shard,
};
RF_REGISTER_OP(rf_op_shard)

/* ---- RfRows and RfJoin ---- */

typedef struct {
    rf_shape shape;
} shape_attrs;

static const rf_attr_def shape_attr_defs[] = { RF_REQUIRED(shape_attrs, shape, SHAPE), { 0 } };

static rf_status infer_given_shape(const rf_infer_args *args)
{
    const shape_attrs *attrs = args->attrs;
    args->out[0] = (rf_tensor){ args->in[0].dtype, attrs->shape, NULL };
    return RF_OK;
}

const rf_op_def rf_op_rows = {
    .name = "RfRows",
    .inputs = { { "input", "T", RF_ANY_DTYPE, 0 } },
    .n_outputs = 1,
    .attrs = shape_attr_defs,
    .attrs_size = sizeof(shape_attrs),
    .flags = RF_OP_VIEW,
    .infer = infer_given_shape,
};
RF_REGISTER_OP(rf_op_rows)

/* Also the kernel of RfFetch, which joins one input. */
static rf_status compute_join(const rf_kernel_args *args)
{
    char *out = args->out[0].data;
    for (size_t i = 0; i < args->n_in; i++) {
        size_t bytes = rf_tensor_bytes(&args->in[i]);
        if (args->in[i].data != out) /* what was received is in its place already */
            memcpy(out, args->in[i].data, bytes);
        out += bytes;
    }
    return RF_OK;
}

const rf_op_def rf_op_join = {
    .name = "RfJoin",
    .inputs = { { "parts", "T", RF_ANY_DTYPE, RF_INPUT_LIST } },
    .n_outputs = 1,
    .attrs = shape_attr_defs,
    .attrs_size = sizeof(shape_attrs),
    .infer = infer_given_shape,
    .compute = compute_join,
};
RF_REGISTER_OP(rf_op_join)

const rf_op_def rf_op_fetch = {
    .name = "RfFetch",
    .inputs = { { "input", "T", RF_ANY_DTYPE, 0 } },
    .n_outputs = 1,
    .flags = RF_OP_STATEFUL,
    .infer = rf_infer_like_input,
    .compute = compute_join,
};
RF_REGISTER_OP(rf_op_fetch)

/* ---- RfSend and RfRecv. The executor runs these itself. ---- */

typedef struct {
    int64_t peer, tag; /* as in rf_transfer_attrs */
    rf_dtype dtype;
    rf_shape shape;
} recv_attrs;

static const rf_attr_def send_attr_defs[] = {
    RF_REQUIRED(rf_transfer_attrs, peer, INT),
    RF_REQUIRED(rf_transfer_attrs, tag, INT),
    { 0 },
};

static const rf_attr_def recv_attr_defs[] = {
    RF_REQUIRED(recv_attrs, peer, INT),
    RF_REQUIRED(recv_attrs, tag, INT),
    RF_DEFAULT(recv_attrs, dtype, TYPE, RF_BOOL),
    RF_DEFAULT(recv_attrs, shape, SHAPE, { .rank = 1 }),
    { 0 },
};

const rf_op_def rf_op_send = {
    .name = "RfSend",
    .inputs = { { "tensor", "T", RF_ANY_DTYPE, RF_INPUT_OPTIONAL } },
    .attrs = send_attr_defs,
    .attrs_size = sizeof(rf_transfer_attrs),
    .flags = RF_OP_STATEFUL,
};
RF_REGISTER_OP(rf_op_send)

static rf_status infer_recv(const rf_infer_args *args)
{
    const recv_attrs *attrs = args->attrs;
    args->out[0] = (rf_tensor){ attrs->dtype, attrs->shape, NULL };
    return RF_OK;
}

const rf_op_def rf_op_recv = {
    .name = "RfRecv",
    .n_outputs = 1,
    .attrs = recv_attr_defs,
    .attrs_size = sizeof(recv_attrs),
    .flags = RF_OP_STATEFUL,
    .infer = infer_recv,
};
RF_REGISTER_OP(rf_op_recv)
