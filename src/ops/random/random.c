/* Random tensors. The kernels keep no state: plans tell them where in its sequence each run is. */
#include <inttypes.h>
#include <math.h>

#include "kernels/cpu/random/random.h"
#include "ops/basic.h"
#include "ops/shape.h"

typedef struct {
    int64_t seed, seed2;
    rf_dtype dtype; /* of floats; integers have that of their bounds */
} random_attrs;

static const rf_attr_def float_attr_defs[] = {
    RF_DEFAULT(random_attrs, seed, INT, 0),
    RF_DEFAULT(random_attrs, seed2, INT, 0),
    RF_REQUIRED(random_attrs, dtype, TYPE),
    { 0 },
};

static const rf_attr_def integer_attr_defs[] = {
    RF_DEFAULT(random_attrs, seed, INT, 0),
    RF_DEFAULT(random_attrs, seed2, INT, 0),
    { 0 },
};

/* clang-format off */
#define SHAPE_INPUT { "shape", "T", RF_INDICES, RF_INPUT_CONST }
#define STATE_INPUT { "state", NULL, RF_ONLY(RF_INT64), RF_INPUT_OPTIONAL }
/* clang-format on */

static const rf_tensor *find_state(const rf_op_def *def, const rf_tensor *in, size_t n_in)
{
    return def->inputs[n_in - 1].flags & RF_INPUT_OPTIONAL ? &in[n_in - 1] : NULL;
}

static rf_status infer_random(const rf_infer_args *args, rf_dtype dtype)
{
    const rf_tensor *state = find_state(args->def, args->in, args->n_in);
    if (state && !rf_shape_equal(state->shape, RF_SHAPE(3)))
        return rf_error(RF_ERR_SHAPE, "state has shape %s, expected [3]",
                        rf_shape_text(state->shape).text);
    args->out[0].dtype = dtype;
    return rf_shape_read_sizes(&args->in[0], "shape", &args->out[0].shape);
}

static void fill(const rf_kernel_args *args, rf_random_sequence sequence)
{
    const random_attrs *attrs = args->attrs;
    const rf_tensor *state = find_state(args->def, args->in, args->n_in), *out = &args->out[0];
    sequence.dtype = out->dtype;
    sequence.seed = (uint64_t)(state ? rf_tensor_int(state, 0) : attrs->seed);
    sequence.seed2 = (uint64_t)(state ? rf_tensor_int(state, 1) : attrs->seed2);
    sequence.skip = (uint64_t)(state ? rf_tensor_int(state, 2) : 0);
    rf_random_fill(&sequence, (size_t)args->first_element, rf_tensor_count(out), out->data,
                   args->threads);
}

/* ---- RandomUniform, RandomStandardNormal and TruncatedNormal ---- */

static rf_status infer_floats(const rf_infer_args *args)
{
    rf_dtype dtype = ((const random_attrs *)args->attrs)->dtype;
    if (!rf_dtype_in(dtype, RF_FLOATS))
        return rf_error(RF_ERR_TYPE, "dtype is %s, expected float32 or float64",
                        rf_dtype_name(dtype));
    return infer_random(args, dtype);
}

static rf_status compute_floats(const rf_kernel_args *args)
{
    const rf_distribution *distribution = args->def->context;
    fill(args, (rf_random_sequence){ .distribution = *distribution });
    return RF_OK;
}

#define RANDOM_FLOATS(def, op_name, function_name, distribution) \
    static const rf_op_def def = {                               \
        .name = (op_name),                                       \
        .symbol = (function_name),                               \
        .inputs = { SHAPE_INPUT, STATE_INPUT },                  \
        .n_outputs = 1,                                          \
        .attrs = float_attr_defs,                                \
        .attrs_size = sizeof(random_attrs),                      \
        .flags = RF_OP_RANDOM | RF_OP_GENERATOR,                 \
        .context = &(const rf_distribution){ (distribution) },   \
        .infer = infer_floats,                                   \
        .compute = compute_floats,                               \
    };                                                           \
    RF_REGISTER_OP(def)

RANDOM_FLOATS(op_uniform, "RandomUniform", "random_uniform", RF_UNIFORM)
RANDOM_FLOATS(op_normal, "RandomStandardNormal", "random_normal", RF_NORMAL)
RANDOM_FLOATS(op_truncated_normal, "TruncatedNormal", "truncated_normal", RF_TRUNCATED_NORMAL)

/* ---- RandomUniformInt ---- */

static rf_status infer_integers(const rf_infer_args *args)
{
    return infer_random(args, args->in[1].dtype);
}

static rf_status compute_integers(const rf_kernel_args *args)
{
    int64_t low = rf_tensor_int(&args->in[1], 0), high = rf_tensor_int(&args->in[2], 0);
    if (low >= high && rf_tensor_count(&args->out[0]))
        return rf_error(RF_ERR_ARGUMENT, "the range [%" PRId64 ", %" PRId64 ") is empty", low,
                        high);
    fill(args, (rf_random_sequence){ .distribution = RF_UNIFORM, .low = low, .high = high });
    return RF_OK;
}

static const rf_op_def op_uniform_int = {
    .name = "RandomUniformInt",
    .symbol = "random_uniform",
    .inputs = { SHAPE_INPUT,
                { "minval", "Tout", RF_INDICES, RF_INPUT_SCALAR },
                { "maxval", "Tout", RF_INDICES, RF_INPUT_SCALAR },
                STATE_INPUT },
    .n_outputs = 1,
    .attrs = integer_attr_defs,
    .attrs_size = sizeof(random_attrs),
    .flags = RF_OP_RANDOM | RF_OP_GENERATOR,
    .infer = infer_integers,
    .compute = compute_integers,
};
RF_REGISTER_OP(op_uniform_int)

/* ---- Builders ---- */

#define DEFAULT_GRAPH_SEED 87654321 /* TensorFlow's */

static int64_t narrow_seed(int64_t seed)
{
    return (seed % INT32_MAX + INT32_MAX) % INT32_MAX;
}

/* Seeds the node as TensorFlow would. Two zeros ask each session for fresh seeds. */
static rf_value add_random(rf_graph *g, const rf_op_def *def, const rf_value *in, size_t n_in,
                           rf_dtype dtype, int64_t op_seed)
{
    g = rf_graph_building(g);
    if (!g)
        return RF_NONE;
    int64_t seed = 0, seed2 = 0;
    if (g->seed != RF_NO_SEED || op_seed != RF_NO_SEED) {
        seed = narrow_seed(g->seed == RF_NO_SEED ? DEFAULT_GRAPH_SEED : g->seed);
        seed2 = narrow_seed(op_seed == RF_NO_SEED ? (int64_t)g->nodes.count : op_seed);
        if (seed == 0 && seed2 == 0)
            seed2 = INT32_MAX;
    }
    const char *dtype_attr = def == &op_uniform_int ? "Tout" : "dtype";
    return rf_graph_add(g, def, NULL, in, n_in,
                        RF_ATTRS(RF_ATTR_INT("seed", seed), RF_ATTR_INT("seed2", seed2),
                                 RF_ATTR_TYPE(dtype_attr, dtype)));
}

static rf_value random_floats(rf_graph *g, const rf_op_def *def, rf_dtype dtype, rf_shape shape,
                              double offset, double factor, int64_t seed)
{
    rf_value numbers = RF_NONE;
    RF_WITH (rf_scope_name(g, def->symbol)) {
        rf_value sizes = rf_shape_constant(g, shape);
        numbers = add_random(g, def, &sizes, 1, dtype, seed);
        if (factor != 1)
            numbers = rf_scale(g, numbers, factor);
        if (offset != 0)
            numbers = rf_shift(g, numbers, offset);
    }
    return numbers;
}

static rf_value random_integers(rf_graph *g, rf_dtype dtype, rf_shape shape, double low,
                                double high, int64_t seed)
{
    rf_value numbers = RF_NONE;
    RF_WITH (rf_scope_name(g, op_uniform_int.symbol)) {
        rf_value sizes = rf_shape_constant(g, shape);
        rf_value minval = rf_scalar(g, dtype, low);
        rf_value maxval = rf_scalar(g, dtype, high);
        numbers = add_random(g, &op_uniform_int, RF_LIST(sizes, minval, maxval), dtype, seed);
    }
    return numbers;
}

rf_value rf_random_uniform(rf_graph *g, rf_dtype dtype, rf_shape shape, double low, double high,
                           int64_t seed)
{
    bool integers = rf_dtype_in(dtype, RF_INTEGERS);
    /* In the dtype's own precision, as TensorFlow has it. */
    double width = dtype == RF_FLOAT32 ? (float)high - (float)low : high - low;
    if (!isfinite(width) || width < 0 || (integers && width == 0))
        return rf_graph_fail(g,
                             rf_error(RF_ERR_ARGUMENT, "random_uniform: the range [%g, %g) is %s",
                                      low, high, isfinite(width) ? "empty" : "not finite"));
    return integers ? random_integers(g, dtype, shape, low, high, seed)
                    : random_floats(g, &op_uniform, dtype, shape, low, width, seed);
}

static rf_value random_normals(rf_graph *g, const rf_op_def *def, rf_dtype dtype, rf_shape shape,
                               double mean, double stddev, int64_t seed)
{
    if (!isfinite(mean) || !isfinite(stddev) || stddev < 0)
        return rf_graph_fail(g, rf_error(RF_ERR_ARGUMENT,
                                         "%s: mean %g and stddev %g must be finite, and stddev "
                                         "at least 0",
                                         def->symbol, mean, stddev));
    return random_floats(g, def, dtype, shape, mean, stddev, seed);
}

rf_value rf_random_normal(rf_graph *g, rf_dtype dtype, rf_shape shape, double mean, double stddev,
                          int64_t seed)
{
    return random_normals(g, &op_normal, dtype, shape, mean, stddev, seed);
}

rf_value rf_truncated_normal(rf_graph *g, rf_dtype dtype, rf_shape shape, double mean,
                             double stddev, int64_t seed)
{
    return random_normals(g, &op_truncated_normal, dtype, shape, mean, stddev, seed);
}
