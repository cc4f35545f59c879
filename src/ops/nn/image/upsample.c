/* RfUpsample: stretches one axis. It is linear, so its gradient is its adjoint. */
#include "ops/nn/image/upsample.h"

#include <inttypes.h>

#include "kernels/cpu/image/upsample.h"
#include "ops/shape.h"
#include "rankflow/layers.h"

static const rf_attr_def attr_defs[] = {
    RF_REQUIRED(rf_upsample_attrs, axis, INT),
    RF_REQUIRED(rf_upsample_attrs, factor, INT),
    RF_DEFAULT(rf_upsample_attrs, linear, BOOL, false),
    RF_DEFAULT(rf_upsample_attrs, adjoint, BOOL, false),
    { 0 },
};

static rf_status infer(const rf_infer_args *args)
{
    const rf_upsample_attrs *a = args->attrs;
    rf_shape shape = args->in[0].shape;
    if (a->factor < 1 || a->factor > INT32_MAX)
        return rf_error(RF_ERR_ARGUMENT, "the factor is %" PRId64 ", expected 1 to %d", a->factor,
                        INT32_MAX);
    if (shape.rank != RF_UNKNOWN) {
        int axis;
        RF_TRY(rf_axis_resolve(a->axis, shape.rank, &axis));
        int64_t *length = &shape.dims[axis];
        if (*length != RF_UNKNOWN &&
            (a->adjoint ? *length % a->factor != 0 : *length > INT64_MAX / a->factor))
            return rf_error(RF_ERR_SHAPE,
                            "a length of %" PRId64 " does not suit the factor %" PRId64, *length,
                            a->factor);
        if (*length != RF_UNKNOWN)
            *length = a->adjoint ? *length / a->factor : *length * a->factor;
    }
    args->out[0] = (rf_tensor){ args->in[0].dtype, shape, NULL };
    return RF_OK;
}

rf_upsampling rf_upsampling_of(const rf_kernel_args *args)
{
    const rf_upsample_attrs *a = args->attrs;
    rf_shape shape = a->adjoint ? args->out->shape : args->in->shape;
    int axis = (int)a->axis + (a->axis < 0 ? shape.rank : 0);
    return (rf_upsampling){
        .dtype = args->in->dtype,
        .linear = a->linear,
        .adjoint = a->adjoint,
        .outer = rf_shape_product(shape, 0, axis),
        .length = (size_t)shape.dims[axis],
        .inner = rf_shape_product(shape, axis + 1, shape.rank),
        .factor = (size_t)a->factor,
        .in = args->in->data,
        .out = args->out->data,
    };
}

static rf_status compute(const rf_kernel_args *args)
{
    const rf_upsampling u = rf_upsampling_of(args);
    rf_upsampling_run(&u, args->threads);
    return RF_OK;
}

static rf_value add_node(rf_graph *g, const rf_op_def *def, rf_value x, rf_upsample_attrs a)
{
    return rf_graph_add(g, def, NULL, &x, 1,
                        RF_ATTRS(RF_ATTR_INT("axis", a.axis), RF_ATTR_INT("factor", a.factor),
                                 RF_ATTR_BOOL("linear", a.linear),
                                 RF_ATTR_BOOL("adjoint", a.adjoint)));
}

static void gradient(rf_graph *g, const rf_grad_args *args)
{
    rf_upsample_attrs a = *(const rf_upsample_attrs *)args->attrs;
    a.adjoint = !a.adjoint;
    args->dx[0] = add_node(g, args->def, args->dy[0], a);
}

static const rf_op_def op_upsample = {
    .name = "RfUpsample",
    .label = "upsample",
    .symbol = "upsample",
    .inputs = { { "x", "T", RF_FLOATS, 0 } },
    .n_outputs = 1,
    .attrs = attr_defs,
    .attrs_size = sizeof(rf_upsample_attrs),
    .infer = infer,
    .compute = compute,
    .gradient = gradient,
};
RF_REGISTER_OP(op_upsample)

/* The later axes go first, since their runs are the shorter, and the tensor is then still small. */
rf_value rf_upsample(rf_graph *g, rf_value x, rf_ints factors, bool linear)
{
    rf_status status = rf_ints_check(factors, "factors");
    if (status != RF_OK)
        return rf_graph_fail(g, rf_error_wrap(status, "upsample"));
    for (int axis = factors.count; axis > 0; axis--)
        if (factors.at[axis - 1] != 1)
            x = add_node(g, &op_upsample, x,
                         (rf_upsample_attrs){ axis, factors.at[axis - 1], linear, false });
    return x;
}
