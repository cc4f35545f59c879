/* DepthToSpace spreads each pixel's channels over a square block of pixels, and SpaceToDepth undoes
 * that. Both are a transposition of six axes. */
#include <inttypes.h>
#include <string.h>

#include "ops/compose.h"

typedef struct {
    int64_t block_size;
    const char *data_format;
} block_attrs;

static const rf_attr_def attr_defs[] = {
    RF_REQUIRED(block_attrs, block_size, INT),
    RF_DEFAULT(block_attrs, data_format, STRING, "NHWC"),
    { 0 },
};

static rf_status check(const block_attrs *attrs)
{
    if (attrs->block_size < 1 || attrs->block_size > INT32_MAX)
        return rf_error(RF_ERR_ARGUMENT, "block_size is %" PRId64 ", outside [1, 2^31)",
                        attrs->block_size);
    if (strcmp(attrs->data_format, "NHWC") != 0 && strcmp(attrs->data_format, "NCHW") != 0)
        return rf_error(RF_ERR_UNSUPPORTED, "data_format is \"%s\", expected NHWC or NCHW",
                        attrs->data_format);
    return RF_OK;
}

static rf_value compose(rf_graph *g, const rf_compose_args *args)
{
    const block_attrs *attrs = args->attrs;
    rf_status status = check(attrs);
    if (status != RF_OK)
        return rf_graph_fail(g, status);
    bool to_space = *(const bool *)args->context, nchw = attrs->data_format[1] == 'C';
    rf_value x = rf_ensure_shape(g, args->in[0], rf_shape_of_rank(4));
    rf_value b = rf_int64(g, attrs->block_size), area = rf_square(g, b);
    rf_value n = rf_length_of(g, x, 0), c = rf_length_of(g, x, nchw ? 1 : 3);
    rf_value h = rf_length_of(g, x, 1 + nchw), w = rf_length_of(g, x, 2 + nchw);

    /* A length that the blocks do not divide fails the first reshape. */
    if (to_space) {
        c = rf_floor_div(g, c, area);
        x = nchw ? rf_reshape_to_lengths(g, x, RF_LIST(n, b, b, c, h, w))
                 : rf_reshape_to_lengths(g, x, RF_LIST(n, h, w, b, b, c));
        x = rf_transpose(g, x, nchw ? RF_INTS(0, 3, 4, 1, 5, 2) : RF_INTS(0, 1, 3, 2, 4, 5));
        h = rf_multiply(g, h, b);
        w = rf_multiply(g, w, b);
    } else {
        h = rf_floor_div(g, h, b);
        w = rf_floor_div(g, w, b);
        x = nchw ? rf_reshape_to_lengths(g, x, RF_LIST(n, c, h, b, w, b))
                 : rf_reshape_to_lengths(g, x, RF_LIST(n, h, b, w, b, c));
        x = rf_transpose(g, x, nchw ? RF_INTS(0, 3, 5, 1, 2, 4) : RF_INTS(0, 1, 3, 2, 4, 5));
        c = rf_multiply(g, c, area);
    }
    return nchw ? rf_reshape_to_lengths(g, x, RF_LIST(n, c, h, w))
                : rf_reshape_to_lengths(g, x, RF_LIST(n, h, w, c));
}

#define REARRANGEMENT(def, op_name, to_space)              \
    static const rf_op_def def = {                         \
        .name = (op_name),                                 \
        .inputs = { { "input", "T", RF_ANY_DTYPE, 0 } },   \
        .attrs = attr_defs,                                \
        .attrs_size = sizeof(block_attrs),                 \
        RF_COMPOSED(compose, &(const bool){ (to_space) }), \
    };                                                     \
    RF_REGISTER_OP(def)

REARRANGEMENT(op_to_space, "DepthToSpace", true)
REARRANGEMENT(op_to_depth, "SpaceToDepth", false)
