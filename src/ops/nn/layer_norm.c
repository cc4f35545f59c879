/* RfLayerNorm and RfRmsNorm, along the last axis. kernels/common/layer_norm.h has the formulas. */
#include "ops/nn/layer_norm.h"

#include "kernels/cpu/reduce/bias.h"
#include "kernels/cpu/reduce/layer_norm.h"
#include "ops/math/reduce.h"
#include "ops/nn/normalization.h"
#include "ops/shape.h"
#include "rankflow/custom_op.h"
#include "rankflow/layers.h"
#include "rankflow/transformer.h"

/* The inputs, and the outputs of the gradient's op. That takes dy in the offset's place. */
enum {
    X,
    SCALE,
    OFFSET,
    DY = OFFSET
};

typedef struct {
    float epsilon;
} norm_attrs;

static const rf_attr_def attr_defs[] = { RF_REQUIRED(norm_attrs, epsilon, FLOAT), { 0 } };

static const rf_op_def op_layer_norm, op_layer_norm_grad, op_rms_norm_grad;

static bool centers(const rf_op_def *def)
{
    return def == &op_layer_norm || def == &op_layer_norm_grad;
}

static bool is_backward(const rf_op_def *def)
{
    return def == &op_layer_norm_grad || def == &op_rms_norm_grad;
}

static rf_status infer(const rf_infer_args *args)
{
    RF_TRY(rf_check_epsilon(((const norm_attrs *)args->attrs)->epsilon));
    rf_tensor *x = &args->out[X];
    *x = (rf_tensor){ args->in[X].dtype, args->in[X].shape, NULL };
    RF_TRY(rf_match_channels(&args->in[SCALE], "scale", x));
    for (size_t i = SCALE; i < args->n_out; i++)
        args->out[i] = (rf_tensor){ x->dtype, args->in[SCALE].shape, NULL };
    if (is_backward(args->def))
        return rf_check_input_shape(x->shape, args, DY);
    return centers(args->def) ? rf_match_channels(&args->in[OFFSET], "offset", x) : RF_OK;
}

rf_layer_norm_call rf_layer_norm_call_of(const rf_kernel_args *args)
{
    const rf_tensor *in = args->in, *out = args->out;
    rf_block block = rf_block_of(&in[X]);
    rf_layer_norm_call n = {
        .rows = block.rows,
        .columns = block.columns,
        .centers = centers(args->def),
        .epsilon = ((const norm_attrs *)args->attrs)->epsilon,
        .x = in[X].data,
        .scale = in[SCALE].data,
    };
    if (is_backward(args->def)) {
        n.dy = in[DY].data;
        n.dx = out[X].data;
        n.dscale = out[SCALE].data;
        n.doffset = n.centers ? out[OFFSET].data : NULL;
    } else {
        n.offset = n.centers ? in[OFFSET].data : NULL;
        n.y = out[0].data;
    }
    return n;
}

static rf_status compute_forward(const rf_kernel_args *args)
{
    const rf_layer_norm_call n = rf_layer_norm_call_of(args);
    rf_layer_norm_forward(args->in[X].dtype, &n, args->threads);
    return RF_OK;
}

static size_t backward_scratch_bytes(const rf_kernel_args *args)
{
    const rf_layer_norm_call n = rf_layer_norm_call_of(args);
    return rf_layer_norm_scratch_bytes(args->in[X].dtype, &n);
}

static rf_status compute_backward(const rf_kernel_args *args)
{
    const rf_layer_norm_call n = rf_layer_norm_call_of(args);
    rf_layer_norm_backward(args->in[X].dtype, &n, args->scratch, args->threads);
    return RF_OK;
}

static void gradient(rf_graph *g, const rf_grad_args *args)
{
    rf_value backward = rf_graph_add(
        g, centers(args->def) ? &op_layer_norm_grad : &op_rms_norm_grad, NULL,
        RF_LIST(args->in[X], args->in[SCALE], args->dy[0]),
        RF_ATTRS(RF_ATTR_FLOAT("epsilon", ((const norm_attrs *)args->attrs)->epsilon)));
    for (size_t i = 0; i < args->n_in; i++)
        args->dx[i] = rf_value_output(backward, (int)i);
}

/* ---- In ordinary ops: for second derivatives, and for other runtimes ---- */

typedef struct {
    rf_graph *g;
    bool centers;
    rf_value n, r;
} normal_rows;

static rf_value row_mean(rf_graph *g, rf_value x)
{
    return rf_reduce_mean(g, x, RF_INTS(-1), true);
}

static normal_rows normalize(rf_graph *g, const rf_op_def *def, const norm_attrs *attrs, rf_value x)
{
    if (centers(def))
        x = rf_subtract(g, x, row_mean(g, x));
    rf_value r = rf_rsqrt(g, rf_shift(g, row_mean(g, rf_square(g, x)), attrs->epsilon));
    return (normal_rows){ g, centers(def), rf_multiply(g, x, r), r };
}

rf_value rf_layer_norm_unfused(rf_graph *g, const rf_node *node, const rf_value *in)
{
    rf_value y = rf_multiply(g, normalize(g, node->def, node->parsed, in[X]).n, in[SCALE]);
    return centers(node->def) ? rf_bias_add(g, y, in[OFFSET]) : y;
}

/* u * mean(a * b). */
static rf_value times_mean(rf_graph *g, rf_value u, rf_value a, rf_value b)
{
    return rf_multiply(g, u, row_mean(g, rf_multiply(g, a, b)));
}

/* J u, where J is the derivative of n by x, which is symmetric. */
static rf_value through_rows(const normal_rows *rows, rf_value u)
{
    rf_graph *g = rows->g;
    rf_value rest = rf_subtract(g, u, times_mean(g, rows->n, u, rows->n));
    return rf_multiply(g, rows->centers ? rf_subtract(g, rest, row_mean(g, u)) : rest, rows->r);
}

/* The outputs are J (dy * scale), sum(dy * n) and sum(dy), and a, b and c flow back to them. */
static void second_gradient(rf_graph *g, const rf_grad_args *args)
{
    const rf_value *back = rf_all_output_gradients(g, args);
    if (!back)
        return;
    rf_value scale = args->in[SCALE], dy = args->in[DY], dx = args->out[X];
    rf_value a = back[X], b = back[SCALE];
    const normal_rows rows = normalize(g, args->def, args->attrs, args->in[X]);
    rf_value n = rows.n, ja = through_rows(&rows, a);

    rf_value by_dy = rf_multiply(g, ja, scale);
    by_dy = rf_add(g, by_dy, rf_multiply(g, n, b));
    args->dx[DY] = rows.centers ? rf_add(g, by_dy, back[OFFSET]) : by_dy;
    args->dx[SCALE] = rf_sum_to_shape_of(g, rf_multiply(g, ja, dy), scale);

    rf_value bend = times_mean(g, n, a, dx); /* how J itself changes with x */
    bend = rf_add(g, bend, times_mean(g, dx, a, n));
    bend = rf_add(g, bend, times_mean(g, ja, rf_multiply(g, dy, scale), n));
    bend = rf_multiply(g, bend, rows.r);
    args->dx[X] = rf_subtract(g, through_rows(&rows, rf_multiply(g, dy, b)), bend);
}

/* ---- Definitions and builders ---- */

/* clang-format off */
#define FLOATS(name) { (name), NULL, RF_FLOATS, 0 }
#define SAME(name) { (name), "T", RF_FLOATS, 0 }

#define NORM_OP(def, op_name, op_symbol, outputs, ...)                              \
    static const rf_op_def def = {                                                  \
        .name = (op_name), .label = (op_symbol), .symbol = (op_symbol),             \
        .n_outputs = (outputs), .attrs = attr_defs, .attrs_size = sizeof(norm_attrs), \
        .flags = RF_OP_ANY_LENGTH, .infer = infer, __VA_ARGS__                      \
    };                                                                              \
    RF_REGISTER_OP(def)

#define FORWARD .compute = compute_forward, .gradient = gradient
#define BACKWARD                                                                    \
    .inputs = { SAME("x"), FLOATS("scale"), SAME("dy") },                           \
    .scratch_bytes = backward_scratch_bytes, .compute = compute_backward, .gradient = second_gradient

NORM_OP(op_layer_norm, "RfLayerNorm", "layer_norm", 1, FORWARD,
        .inputs = { SAME("x"), FLOATS("scale"), FLOATS("offset") })
NORM_OP(op_rms_norm, "RfRmsNorm", "rms_norm", 1, FORWARD, .inputs = { SAME("x"), FLOATS("scale") })
NORM_OP(op_layer_norm_grad, "RfLayerNormGrad", "layer_norm_grad", 3, BACKWARD)
NORM_OP(op_rms_norm_grad, "RfRmsNormGrad", "rms_norm_grad", 2, BACKWARD)
/* clang-format on */

rf_value rf_layer_norm(rf_graph *g, rf_value x, rf_value scale, rf_value offset, double epsilon)
{
    return rf_graph_add(g, &op_layer_norm, NULL, RF_LIST(x, scale, offset),
                        RF_ATTRS(RF_ATTR_FLOAT("epsilon", (float)epsilon)));
}

rf_value rf_rms_norm(rf_graph *g, rf_value x, rf_value scale, double epsilon)
{
    return rf_graph_add(g, &op_rms_norm, NULL, RF_LIST(x, scale),
                        RF_ATTRS(RF_ATTR_FLOAT("epsilon", (float)epsilon)));
}
