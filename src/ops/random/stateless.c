/* Random numbers that follow from their inputs alone. The first forms take a seed, which they
 * scramble into Philox's key and counter. The V2 forms take the key and the counter: TensorFlow's
 * uint64, which we hold as int64 with the same bits. */
#include "ops/random/stateless.h"

#include <inttypes.h>

#include "kernels/common/philox.h"
#include "kernels/cpu/random/random.h"
#include "ops/compose.h"

/* TensorFlow's numbers for its generators. On a CPU it chooses Philox. */
enum {
    PHILOX = 1,
    AUTO_SELECT = 3
};

typedef struct {
    rf_dtype dtype;
} stateless_attrs;

static const rf_attr_def attr_defs[] = {
    RF_DEFAULT(stateless_attrs, dtype, TYPE, RF_FLOAT32),
    { 0 },
};

static rf_random_sequence sequence_of_seed(const rf_tensor *seed)
{
    rf_random_sequence sequence = { .seed = (uint64_t)rf_tensor_int(seed, 0),
                                    .seed2 = (uint64_t)rf_tensor_int(seed, 1) };
    rf_philox_scramble(&sequence.seed, &sequence.seed2);
    return sequence;
}

/* ---- From a seed to a key, a counter and perhaps the generator ---- */

static rf_status infer_key(const rf_infer_args *args)
{
    const rf_tensor all[] = { { RF_INT64, RF_SHAPE(1), NULL },
                              { RF_INT64, RF_SHAPE(2), NULL },
                              { RF_INT32, RF_SCALAR, NULL } };
    for (size_t i = 0; i < RF_MIN(args->n_out, RF_LENGTH(all)); i++)
        args->out[i] = all[i];
    return rf_check_input_shape(RF_SHAPE(2), args, 0);
}

static rf_status compute_key(const rf_kernel_args *args)
{
    rf_random_sequence sequence = sequence_of_seed(&args->in[0]);
    uint64_t *key = args->out[0].data, *counter = args->out[1].data;
    key[0] = sequence.seed;
    counter[0] = 0;
    counter[1] = sequence.seed2;
    return args->n_out > 2 ? rf_index_store(&args->out[2], 0, PHILOX) : RF_OK;
}

#define KEY_OP(def, op_name, outputs)                     \
    static const rf_op_def def = {                        \
        .name = (op_name),                                \
        .inputs = { { "seed", "Tseed", RF_INDICES, 0 } }, \
        .n_outputs = (outputs),                           \
        .infer = infer_key,                               \
        .compute = compute_key,                           \
    };                                                    \
    RF_REGISTER_OP(def)

KEY_OP(op_key, "StatelessRandomGetKeyCounter", 2)
KEY_OP(op_key_and_generator, "StatelessRandomGetKeyCounterAlg", 3)

static rf_value compose_generator(rf_graph *g, const rf_compose_args *args)
{
    (void)args;
    return rf_scalar(g, RF_INT32, PHILOX);
}

static const rf_op_def op_generator = {
    .name = "StatelessRandomGetAlg",
    RF_COMPOSED(compose_generator, NULL),
};
RF_REGISTER_OP(op_generator)

/* ---- The numbers. Ops that make integers have their bounds as their last two inputs. ---- */

typedef struct {
    rf_distribution distribution;
    bool takes_key, makes_integers;
} stateless_op;

static rf_status check_key(const rf_infer_args *args)
{
    RF_TRY(rf_check_input_shape(RF_SHAPE(1), args, 1));
    RF_TRY(rf_check_input_shape(RF_SHAPE(2), args, 2));
    int64_t generator = args->in[3].data ? rf_tensor_int(&args->in[3], 0) : PHILOX;
    if (generator != PHILOX && generator != AUTO_SELECT)
        return rf_error(RF_ERR_UNSUPPORTED,
                        "alg is %" PRId64 ", but only Philox is implemented, which is 1",
                        generator);
    return RF_OK;
}

static rf_status infer(const rf_infer_args *args)
{
    const stateless_op *op = args->def->context;
    args->out[0].dtype = ((const stateless_attrs *)args->attrs)->dtype;
    if (!op->makes_integers && !rf_dtype_in(args->out[0].dtype, RF_FLOATS))
        return rf_error(RF_ERR_TYPE, "dtype is %s, expected float32 or float64",
                        rf_dtype_name(args->out[0].dtype));
    RF_TRY(op->takes_key ? check_key(args) : rf_check_input_shape(RF_SHAPE(2), args, 1));
    return rf_shape_read_sizes(&args->in[0], "shape", &args->out[0].shape);
}

static rf_status compute(const rf_kernel_args *args)
{
    const stateless_op *op = args->def->context;
    const rf_tensor *in = args->in, *out = args->out;
    rf_random_sequence sequence =
        op->takes_key ? (rf_random_sequence){ .seed = (uint64_t)rf_tensor_int(&in[1], 0),
                                              .skip = (uint64_t)rf_tensor_int(&in[2], 0),
                                              .seed2 = (uint64_t)rf_tensor_int(&in[2], 1) }
                      : sequence_of_seed(&in[1]);
    sequence.distribution = op->distribution;
    sequence.dtype = out->dtype;
    if (op->makes_integers) {
        sequence.low = rf_tensor_int(&in[args->n_in - 2], 0);
        sequence.high = rf_tensor_int(&in[args->n_in - 1], 0);
        if (sequence.low >= sequence.high && rf_tensor_count(out))
            return rf_error(RF_ERR_ARGUMENT, "the range [%" PRId64 ", %" PRId64 ") is empty",
                            sequence.low, sequence.high);
    }
    rf_random_fill(&sequence, 0, rf_tensor_count(out), out->data, args->threads);
    return RF_OK;
}

/* clang-format off */
#define SEED { "shape", "T", RF_INDICES, RF_INPUT_CONST }, { "seed", "Tseed", RF_INDICES, 0 }
#define KEY                                            \
    { "shape", "Tshape", RF_INDICES, RF_INPUT_CONST }, \
    { "key", NULL, RF_ONLY(RF_INT64), 0 },             \
    { "counter", NULL, RF_ONLY(RF_INT64), 0 },         \
    { "alg", NULL, RF_INDICES, RF_INPUT_CONST | RF_INPUT_SCALAR }
#define BOUNDS                                          \
    { "minval", "dtype", RF_INDICES, RF_INPUT_SCALAR }, \
    { "maxval", "dtype", RF_INDICES, RF_INPUT_SCALAR }

#define STATELESS_OP(def, op_name, distribution, takes_key, makes_integers, ...)            \
    static const rf_op_def def = {                                                          \
        .name = (op_name),                                                                  \
        .symbol = (distribution) == RF_UNIFORM ? "stateless_uniform" : "stateless_normal",  \
        .inputs = { __VA_ARGS__ },                                                          \
        .n_outputs = 1,                                                                     \
        .attrs = attr_defs,                                                                 \
        .attrs_size = sizeof(stateless_attrs),                                              \
        .context = &(const stateless_op){ (distribution), (takes_key), (makes_integers) },  \
        .infer = infer,                                                                     \
        .compute = compute,                                                                 \
    };                                                                                      \
    RF_REGISTER_OP(def)

STATELESS_OP(op_uniform,      "StatelessRandomUniform",      RF_UNIFORM,          false, false, SEED)
STATELESS_OP(op_normal,       "StatelessRandomNormal",       RF_NORMAL,           false, false, SEED)
STATELESS_OP(op_truncated,    "StatelessTruncatedNormal",    RF_TRUNCATED_NORMAL, false, false, SEED)
STATELESS_OP(op_integers,     "StatelessRandomUniformInt",   RF_UNIFORM, false, true, SEED, BOUNDS)
STATELESS_OP(op_uniform_v2,   "StatelessRandomUniformV2",    RF_UNIFORM,          true, false, KEY)
STATELESS_OP(op_normal_v2,    "StatelessRandomNormalV2",     RF_NORMAL,           true, false, KEY)
STATELESS_OP(op_truncated_v2, "StatelessTruncatedNormalV2",  RF_TRUNCATED_NORMAL, true, false, KEY)
STATELESS_OP(op_integers_v2,  "StatelessRandomUniformIntV2", RF_UNIFORM, true, true, KEY, BOUNDS)
/* clang-format on */

rf_value rf_stateless_uniform(rf_graph *g, rf_dtype dtype, rf_value shape, rf_value seed)
{
    return rf_graph_add(g, &op_uniform, NULL, RF_LIST(shape, seed),
                        RF_ATTRS(RF_ATTR_TYPE("dtype", dtype)));
}
