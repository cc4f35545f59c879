/* Local response normalisation: x / (bias + alpha * the sum of the squares of the channels within
 * depth_radius) ^ beta. */
#include <inttypes.h>

#include "ops/compose.h"

typedef struct {
    int64_t depth_radius;
    float bias, alpha, beta;
} lrn_attrs;

static const rf_attr_def attr_defs[] = {
    RF_DEFAULT(lrn_attrs, depth_radius, INT, 5),
    RF_DEFAULT(lrn_attrs, bias, FLOAT, 1),
    RF_DEFAULT(lrn_attrs, alpha, FLOAT, 1),
    RF_DEFAULT(lrn_attrs, beta, FLOAT, 0.5F),
    { 0 },
};

#define MOST_RADIUS 1024 /* each channel of the window costs a node */

static rf_value normalize(rf_graph *g, const lrn_attrs *attrs, rf_value x)
{
    int64_t radius = attrs->depth_radius;
    if (radius < 0 || radius > MOST_RADIUS)
        return rf_graph_fail(g, rf_error(RF_ERR_ARGUMENT,
                                         "depth_radius is %" PRId64 ", outside [0, %d]", radius,
                                         MOST_RADIUS));
    x = rf_ensure_shape(g, x, rf_shape_of_rank(4));
    rf_ints margin = RF_INTS(0, 0, 0, radius);
    rf_value squares = rf_pad(g, rf_square(g, x), margin, margin), sum = RF_NONE;
    rf_value size = rf_shape_of(g, x);
    for (int64_t shift = 0; shift <= 2 * radius; shift++) {
        rf_value begin = rf_shape_constant(g, RF_SHAPE(0, 0, 0, shift));
        rf_value term = RF_APPLY(g, "Slice", NULL, squares, begin, size);
        sum = shift ? rf_add(g, sum, term) : term;
    }
    rf_value norm = rf_shift(g, rf_scale(g, sum, attrs->alpha), attrs->bias);
    rf_value y = rf_multiply(g, x, rf_pow(g, norm, rf_scalar_like(g, x, -attrs->beta)));
    return rf_ensure_shape(g, y, rf_value_shape(x));
}

static rf_value compose(rf_graph *g, const rf_compose_args *args)
{
    return normalize(g, args->attrs, args->in[0]);
}

static const rf_op_def op_lrn = {
    .name = "LRN",
    .inputs = { { "input", "T", RF_FLOATS, 0 } },
    .attrs = attr_defs,
    .attrs_size = sizeof(lrn_attrs),
    RF_COMPOSED(compose, NULL),
};
RF_REGISTER_OP(op_lrn)

static rf_value compose_gradient(rf_graph *g, const rf_compose_args *args)
{
    rf_value x = rf_identity(g, NULL, args->in[1]);
    return rf_pull_back(g, normalize(g, args->attrs, x), args->in[0], x);
}

static const rf_op_def op_lrn_grad = {
    .name = "LRNGrad",
    .inputs = { { "input_grads", "T", RF_FLOATS, 0 },
                { "input_image", "T", RF_FLOATS, 0 },
                { "output_image", "T", RF_FLOATS, 0 } },
    .attrs = attr_defs,
    .attrs_size = sizeof(lrn_attrs),
    RF_COMPOSED(compose_gradient, NULL),
};
RF_REGISTER_OP(op_lrn_grad)
