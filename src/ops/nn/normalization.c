/* FusedBatchNorm and its gradient, for two or more axes, and layer normalisation. V3 has one more
 * output than the older versions, for its gradient to take; we put nothing in it. */
#include <math.h>
#include <string.h>

#include "kernels/cpu/copy.h"
#include "kernels/cpu/dtypes.h"
#include "kernels/cpu/reduce/batch_norm.h"
#include "ops/nn/data_format.h"
#include "ops/shape.h"
#include "rankflow/layers.h"

typedef struct {
    const char *data_format;
    float epsilon, exponential_avg_factor;
    bool is_training;
} norm_attrs;

#define SHARED_ATTR_DEFS                                     \
    RF_DEFAULT(norm_attrs, epsilon, FLOAT, 1e-4F),           \
        RF_DEFAULT(norm_attrs, data_format, STRING, "NHWC"), \
        RF_DEFAULT(norm_attrs, is_training, BOOL, true)

static const rf_attr_def forward_attr_defs[] = {
    SHARED_ATTR_DEFS,
    RF_DEFAULT(norm_attrs, exponential_avg_factor, FLOAT, 1),
    { 0 },
};

static const rf_attr_def backward_attr_defs[] = { SHARED_ATTR_DEFS, { 0 } };

static rf_status check_epsilon(double epsilon)
{
    if (!(epsilon >= 0 && isfinite(epsilon)))
        return rf_error(RF_ERR_ARGUMENT, "epsilon is %g, expected a finite number of at least 0",
                        epsilon);
    return RF_OK;
}

/* Refuses a vector that is not as long as the last axis of x, and completes the shape of x. */
static rf_status match_channels(const rf_tensor *vector, const char *name, rf_tensor *x)
{
    int rank = x->shape.rank;
    if (rank != RF_UNKNOWN && rank < 2)
        return rf_error(RF_ERR_SHAPE, "x has shape %s, expected at least 2 axes",
                        rf_shape_text(x->shape).text);
    if (vector->dtype != x->dtype)
        return rf_error(RF_ERR_TYPE, "x is %s, but %s is %s", rf_dtype_name(x->dtype), name,
                        rf_dtype_name(vector->dtype));
    rf_shape last = RF_SHAPE(rank > 0 ? x->shape.dims[rank - 1] : RF_UNKNOWN);
    if (!rf_shape_merge(last, vector->shape, &last))
        return rf_error(RF_ERR_SHAPE, "%s has shape %s, but x of %s needs %s", name,
                        rf_shape_text(vector->shape).text, rf_shape_text(x->shape).text,
                        rf_shape_text(last).text);
    if (rank > 0)
        x->shape.dims[rank - 1] = last.dims[0];
    return RF_OK;
}

/* out[0] is set, and in[first, end) are vectors. The next `n_vectors` outputs are such too, and the
 * rest are empty. */
static rf_status infer_vectors(const rf_infer_args *args, size_t first, size_t end,
                               size_t n_vectors)
{
    const norm_attrs *attrs = args->attrs;
    RF_TRY(check_epsilon(attrs->epsilon));
    rf_tensor *x = &args->out[0];
    for (size_t i = first; i < end; i++)
        RF_TRY(match_channels(&args->in[i], args->def->inputs[i].name, x));
    int64_t channels = x->shape.rank > 0 ? x->shape.dims[x->shape.rank - 1] : RF_UNKNOWN;
    for (size_t i = 1; i < args->n_out; i++)
        args->out[i] = (rf_tensor){ x->dtype, RF_SHAPE(i <= n_vectors ? channels : 0), NULL };
    return RF_OK;
}

static size_t scratch_bytes(const rf_kernel_args *args)
{
    return rf_normalization_scratch_bytes(rf_block_of(&args->in[0]));
}

/* x is followed by the scale. */
static rf_normalization normalization_of(const rf_kernel_args *args, const rf_tensor *x,
                                         const rf_tensor *mean, const rf_tensor *variance)
{
    return (rf_normalization){
        .block = rf_block_of(x),
        .x = x->data,
        .scale = x[1].data,
        .mean = mean->data,
        .variance = variance->data,
        .epsilon = ((const norm_attrs *)args->attrs)->epsilon,
        .scratch = args->scratch,
        .threads = args->threads,
    };
}

/* ---- FusedBatchNormGrad: gives the gradients of x, the scale and the offset ---- */

static rf_status infer_backward(const rf_infer_args *args)
{
    args->out[0] = args->in[1];
    RF_TRY(rf_check_input_shape(args->in[1].shape, args, 0));
    return infer_vectors(args, 2, 5, 2);
}

static rf_status compute_backward(const rf_kernel_args *args)
{
    const rf_tensor *in = args->in, *out = args->out;
    rf_normalization n = normalization_of(args, &in[1], &in[3], &in[4]);
    rf_normalization_backprop(&n, ((const norm_attrs *)args->attrs)->is_training, in[0].data,
                              out[0].data, out[1].data, out[2].data);
    return RF_OK;
}

/* clang-format off */
#define FLOATS(name, type) { (name), (type), RF_FLOATS, 0 }
/* clang-format on */

#define BACKWARD(def, op_name, ...)                                                     \
    static const rf_op_def def = {                                                      \
        .name = (op_name),                                                              \
        .symbol = "batch_norm_grad",                                                    \
        .inputs = { FLOATS("y_backprop", "T"), FLOATS("x", "T"), FLOATS("scale", NULL), \
                    __VA_ARGS__ },                                                      \
        .n_outputs = 5,                                                                 \
        .attrs = backward_attr_defs,                                                    \
        .attrs_size = sizeof(norm_attrs),                                               \
        RF_IMAGE_OP(.infer = infer_backward, .scratch_bytes = scratch_bytes,            \
                    .compute = compute_backward, .images = 0x3, .makes_images = true),  \
    };                                                                                  \
    RF_REGISTER_OP(def)

#define STATISTICS(type) FLOATS("reserve_space_1", type), FLOATS("reserve_space_2", type)

BACKWARD(op_batch_norm_grad_v1, "FusedBatchNormGrad", STATISTICS("T"))
BACKWARD(op_batch_norm_grad_v2, "FusedBatchNormGradV2", STATISTICS("U"))
BACKWARD(op_batch_norm_grad, "FusedBatchNormGradV3", STATISTICS("U"),
         FLOATS("reserve_space_3", "U"))

/* ---- FusedBatchNorm ---- */

enum {
    X,
    SCALE,
    OFFSET,
    MEAN,
    VARIANCE,
    N_INPUTS
};
enum {
    Y,
    NEW_MEAN,
    NEW_VARIANCE,
    USED_MEAN,
    USED_VARIANCE,
    RESERVED,
    N_OUTPUTS
};

static bool reads_estimates(const norm_attrs *attrs)
{
    return !attrs->is_training || attrs->exponential_avg_factor != 1;
}

static rf_status infer_forward(const rf_infer_args *args)
{
    args->out[Y] = args->in[X];
    RF_TRY(infer_vectors(args, SCALE, reads_estimates(args->attrs) ? N_INPUTS : MEAN, 4));
    if (args->n_out > RESERVED)
        args->out[RESERVED].shape = RF_SCALAR;
    return RF_OK;
}

/* Moves the given estimates toward what was used. With a factor of 1, they may be empty. */
static void update_estimate(const rf_tensor *old, const rf_tensor *used, double correction,
                            double factor, const rf_tensor *out)
{
    RF_FOR_FLOATS(out->dtype, {
        for (size_t j = 0; j < rf_tensor_count(out); j++) {
            double kept = factor == 1 ? 0 : (1 - factor) * ((const element *)old->data)[j];
            ((element *)out->data)[j] =
                (element)(kept + factor * correction * ((const element *)used->data)[j]);
        }
    });
}

static rf_status compute_forward(const rf_kernel_args *args)
{
    const norm_attrs *attrs = args->attrs;
    const rf_tensor *in = args->in, *out = args->out;
    rf_normalization n = normalization_of(args, &in[X], &out[USED_MEAN], &out[USED_VARIANCE]);
    if (args->n_out > RESERVED)
        rf_fill_tensor(&out[RESERVED], NULL);
    if (!n.block.columns)
        return RF_OK;
    if (attrs->is_training) {
        double rows = (double)n.block.rows, factor = attrs->exponential_avg_factor;
        rf_normalization_measure(&n, out[USED_MEAN].data, out[USED_VARIANCE].data);
        update_estimate(&in[MEAN], &out[USED_MEAN], 1, factor, &out[NEW_MEAN]);
        update_estimate(&in[VARIANCE], &out[USED_VARIANCE], rows / fmax(rows - 1, 1), factor,
                        &out[NEW_VARIANCE]);
    } else {
        for (size_t i = NEW_MEAN; i <= USED_VARIANCE; i++)
            memcpy(out[i].data, in[i == NEW_MEAN || i == USED_MEAN ? MEAN : VARIANCE].data,
                   rf_tensor_bytes(&out[i]));
    }
    rf_normalization_apply(&n, in[OFFSET].data, out[Y].data);
    return RF_OK;
}

static rf_value output_of(rf_value node, int index)
{
    node.output = rf_value_is_valid(node) ? index : 0;
    return node;
}

/* Without training, y = (x - mean) * scale * r + offset, where r = 1 / sqrt(variance + epsilon). */
static void add_estimates_gradient(rf_graph *g, const rf_grad_args *args)
{
    const norm_attrs *attrs = args->attrs;
    rf_value r = rf_rsqrt(g, rf_shift(g, args->in[VARIANCE], attrs->epsilon));
    rf_value slope = rf_negative(g, rf_multiply(g, args->in[SCALE], r));
    args->dx[MEAN] = rf_multiply(g, args->dx[OFFSET], slope);
    rf_value half = rf_scale(g, rf_multiply(g, slope, r), 0.5);
    args->dx[VARIANCE] = rf_multiply(g, args->dx[SCALE], half);
}

static void batch_norm_gradient(rf_graph *g, const rf_grad_args *args)
{
    const norm_attrs *attrs = args->attrs;
    for (size_t i = NEW_MEAN; i < args->n_out; i++)
        if (rf_value_is_valid(args->dy[i]))
            rf_graph_fail(g, rf_error(RF_ERR_UNSUPPORTED,
                                      "the statistic \"%s\" has no gradient; rf_stop_gradient() "
                                      "makes it a constant",
                                      rf_value_name(args->out[i])));
    rf_value backward =
        rf_graph_add(g, &op_batch_norm_grad, NULL,
                     RF_LIST(args->dy[Y], args->in[X], args->in[SCALE], args->out[USED_MEAN],
                             args->out[USED_VARIANCE], args->out[args->n_out - 1]),
                     RF_ATTRS(RF_ATTR_FLOAT("epsilon", attrs->epsilon),
                              RF_ATTR_STRING("data_format", attrs->data_format),
                              RF_ATTR_BOOL("is_training", attrs->is_training)));
    for (int i = X; i <= OFFSET; i++)
        args->dx[i] = output_of(backward, i);
    if (!attrs->is_training && (args->wanted[MEAN] || args->wanted[VARIANCE]))
        add_estimates_gradient(g, args);
}

#define FORWARD(def, op_name, type, outputs)                                          \
    static const rf_op_def def = {                                                    \
        .name = (op_name),                                                            \
        .symbol = "batch_norm",                                                       \
        .inputs = { FLOATS("x", "T"), FLOATS("scale", type), FLOATS("offset", type),  \
                    FLOATS("mean", type), FLOATS("variance", type) },                 \
        .n_outputs = (outputs),                                                       \
        .attrs = forward_attr_defs,                                                   \
        .attrs_size = sizeof(norm_attrs),                                             \
        RF_IMAGE_OP(.infer = infer_forward, .scratch_bytes = scratch_bytes,           \
                    .compute = compute_forward, .images = 0x1, .makes_images = true), \
        .gradient = batch_norm_gradient,                                              \
    };                                                                                \
    RF_REGISTER_OP(def)

FORWARD(op_batch_norm_v1, "FusedBatchNorm", "T", N_OUTPUTS - 1)
FORWARD(op_batch_norm_v2, "FusedBatchNormV2", "U", N_OUTPUTS - 1)
FORWARD(op_batch_norm, "FusedBatchNormV3", "U", N_OUTPUTS)

static rf_value add_batch_norm(rf_graph *g, const rf_value in[N_INPUTS], double epsilon,
                               bool is_training)
{
    return rf_graph_add(g, &op_batch_norm, NULL, in, N_INPUTS,
                        RF_ATTRS(RF_ATTR_FLOAT("epsilon", (float)epsilon),
                                 RF_ATTR_BOOL("is_training", is_training)));
}

rf_value rf_batch_norm(rf_graph *g, rf_value x, rf_value scale, rf_value offset, rf_value mean,
                       rf_value variance, double epsilon)
{
    return add_batch_norm(g, (rf_value[]){ x, scale, offset, mean, variance }, epsilon, false);
}

rf_value rf_batch_norm_training(rf_graph *g, rf_value x, rf_value scale, rf_value offset,
                                double epsilon, rf_value *mean, rf_value *variance)
{
    const rf_tensor *like = rf_graph_tensor(g, scale);
    rf_value none = like ? rf_constant(g, (rf_tensor){ like->dtype, RF_SHAPE(0), NULL }) : RF_NONE;
    rf_value y = add_batch_norm(g, (rf_value[]){ x, scale, offset, none, none }, epsilon, true);
    if (mean)
        *mean = output_of(y, NEW_MEAN);
    if (variance)
        *variance = output_of(y, NEW_VARIANCE);
    return y;
}

/* ---- Layer normalisation, from ordinary ops as in Keras ---- */

static rf_status check_layer_norm(rf_tensor x, const rf_tensor *scale, const rf_tensor *offset,
                                  double epsilon)
{
    RF_TRY(check_epsilon(epsilon));
    RF_TRY(match_channels(scale, "scale", &x));
    return match_channels(offset, "offset", &x);
}

rf_value rf_layer_norm(rf_graph *g, rf_value x, rf_value scale, rf_value offset, double epsilon)
{
    const rf_tensor *in[] = { rf_graph_tensor(g, x), rf_graph_tensor(g, scale),
                              rf_graph_tensor(g, offset) };
    if (!in[0] || !in[1] || !in[2])
        return RF_NONE;
    rf_status status = check_layer_norm(*in[0], in[1], in[2], epsilon);
    if (status != RF_OK)
        return rf_graph_fail(g, rf_error_wrap(status, "layer_norm"));
    rf_value y = RF_NONE;
    RF_WITH (rf_scope_name(g, "layer_norm")) {
        rf_value centred = rf_subtract(g, x, rf_reduce_mean(g, x, RF_INTS(-1), true));
        rf_value variance = rf_reduce_mean(g, rf_square(g, centred), RF_INTS(-1), true);
        y = rf_multiply(g, centred, rf_rsqrt(g, rf_shift(g, variance, epsilon)));
        y = rf_bias_add(g, rf_multiply(g, y, scale), offset);
    }
    return y;
}
