/* StatelessRandomUniform, and dropout. */
#include "ops/random/dropout.h"

#include "kernels/common/philox.h"
#include "kernels/cpu/random/random.h"
#include "ops/basic.h"
#include "ops/shape.h"

typedef struct {
    rf_dtype dtype;
} stateless_attrs;

static const rf_attr_def attr_defs[] = {
    RF_DEFAULT(stateless_attrs, dtype, TYPE, RF_FLOAT32),
    { 0 },
};

static rf_status infer(const rf_infer_args *args)
{
    args->out[0].dtype = ((const stateless_attrs *)args->attrs)->dtype;
    if (!rf_dtype_in(args->out[0].dtype, RF_FLOATS))
        return rf_error(RF_ERR_TYPE, "dtype is %s, expected float32 or float64",
                        rf_dtype_name(args->out[0].dtype));
    if (!rf_shape_merge(args->in[1].shape, RF_SHAPE(2), NULL))
        return rf_error(RF_ERR_SHAPE, "seed has shape %s, expected [2]",
                        rf_shape_text(args->in[1].shape).text);
    return rf_shape_read_sizes(&args->in[0], "shape", &args->out[0].shape);
}

static rf_status compute(const rf_kernel_args *args)
{
    rf_random_sequence sequence = {
        .distribution = RF_UNIFORM,
        .dtype = args->out[0].dtype,
        .seed = (uint64_t)rf_tensor_int(&args->in[1], 0),
        .seed2 = (uint64_t)rf_tensor_int(&args->in[1], 1),
    };
    rf_philox_scramble(&sequence.seed, &sequence.seed2);
    rf_random_fill(&sequence, 0, rf_tensor_count(&args->out[0]), args->out[0].data, args->threads);
    return RF_OK;
}

static const rf_op_def op_stateless_uniform = {
    .name = "StatelessRandomUniform",
    .symbol = "stateless_uniform",
    .inputs = { { "shape", "T", RF_INDICES, RF_INPUT_CONST }, { "seed", "Tseed", RF_INDICES, 0 } },
    .n_outputs = 1,
    .attrs = attr_defs,
    .attrs_size = sizeof(stateless_attrs),
    .infer = infer,
    .compute = compute,
};
RF_REGISTER_OP(op_stateless_uniform)

rf_value rf_stateless_uniform(rf_graph *g, rf_dtype dtype, rf_value shape, rf_value seed)
{
    return rf_graph_add(g, &op_stateless_uniform, NULL, RF_LIST(shape, seed),
                        RF_ATTRS(RF_ATTR_TYPE("dtype", dtype)));
}

rf_value rf_dropout(rf_graph *g, rf_value x, double rate, rf_value seed)
{
    if (!(rate >= 0 && rate < 1))
        return rf_graph_fail(
            g, rf_error(RF_ERR_ARGUMENT, "dropout: the rate is %g, outside [0, 1)", rate));
    if (!rf_dtype_in(rf_value_dtype(x), RF_FLOATS))
        return rf_graph_fail(g, rf_error(RF_ERR_TYPE, "dropout: x is %s, expected %s",
                                         rf_dtype_name(rf_value_dtype(x)),
                                         rf_dtypes_text(RF_FLOATS).text));
    rf_value y = RF_NONE;
    RF_WITH (rf_scope_name(g, "dropout")) {
        rf_value draws = rf_stateless_uniform(g, RF_FLOAT32, rf_shape_of(g, x), seed);
        draws = rf_ensure_shape(g, draws, rf_value_shape(x));
        rf_value kept = rf_greater_equal(g, draws, rf_scalar(g, RF_FLOAT32, rate));
        rf_value scaled = rf_scale(g, x, 1 / (1 - rate));
        y = rf_select(g, kept, scaled, rf_scalar_like(g, x, 0));
    }
    return y;
}
