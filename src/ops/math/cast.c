/* Cast. See rf_loop_cast_to() for what becomes of values that do not fit. */
#include "graph/graph.h"
#include "kernels/cpu/elementwise/loops.h"
#include "rankflow/ops.h"

typedef struct {
    rf_dtype DstT;
    bool Truncate;
} cast_attrs;

static const rf_attr_def cast_attr_defs[] = {
    RF_REQUIRED(cast_attrs, DstT, TYPE),
    RF_DEFAULT(cast_attrs, Truncate, BOOL, false),
    { 0 },
};

static rf_status infer_cast(const rf_infer_args *args)
{
    const cast_attrs *attrs = args->attrs;
    rf_dtype from = args->in[0].dtype;
    if (attrs->Truncate && rf_dtype_in(attrs->DstT, RF_HALVES) && from != attrs->DstT)
        return rf_error(RF_ERR_UNSUPPORTED, "a cast to %s rounds, and cannot truncate",
                        rf_dtype_name(attrs->DstT));
    args->out[0] = (rf_tensor){ attrs->DstT, args->in[0].shape, NULL };
    return RF_OK;
}

/* Truncate matters only where a float loses precision. */
static rf_loop *choose_loop(rf_dtype from, const cast_attrs *attrs)
{
    bool truncates = attrs->Truncate && (from == RF_FLOAT64 || from == RF_COMPLEX128);
    if (truncates && attrs->DstT == RF_FLOAT32)
        return rf_loop_truncate_to_float32;
    if (truncates && attrs->DstT == RF_COMPLEX64)
        return rf_loop_truncate_to_complex64;
    return rf_loop_cast_to(attrs->DstT);
}

static rf_status compute_cast(const rf_kernel_args *args)
{
    rf_loop_broadcast(choose_loop(args->in[0].dtype, args->attrs), args->in, 1, args->out,
                      args->threads);
    return RF_OK;
}

static void cast_gradient(rf_graph *g, const rf_grad_args *args)
{
    args->dx[0] = rf_cast(g, args->dy[0], rf_value_dtype(args->in[0]));
}

static const rf_op_def op_cast = {
    .name = "Cast",
    .symbol = "cast",
    .inputs = { { "x", "SrcT", RF_ANY_DTYPE, 0 } },
    .n_outputs = 1,
    .attrs = cast_attr_defs,
    .attrs_size = sizeof(cast_attrs),
    .flags = RF_OP_ELEMENTWISE,
    .infer = infer_cast,
    .compute = compute_cast,
    .gradient = cast_gradient,
};
RF_REGISTER_OP(op_cast)

rf_value rf_cast(rf_graph *g, rf_value x, rf_dtype dtype)
{
    const rf_tensor *tensor = rf_graph_tensor(g, x);
    if (tensor && tensor->dtype == dtype)
        return x;
    return rf_graph_add(g, &op_cast, NULL, &x, 1, RF_ATTRS(RF_ATTR_TYPE("DstT", dtype)));
}
