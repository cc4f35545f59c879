#include "train/layers.h"

#include <inttypes.h>
#include <string.h>
#include <zlib.h>

#include "tensor/tensor.h"
#include "train/initializers.h"

static const rf_setting *setting(const rf_layer *layer, const char *key)
{
    return rf_setting_get(layer->settings, key);
}

static rf_shape input_shape(const rf_layer *layer, size_t index)
{
    return rf_value_shape(layer->inputs[index].value);
}

int64_t rf_example_size(rf_shape shape)
{
    shape.dims[0] = 1;
    return rf_shape_count(shape);
}

/* ---- Variables ---- */

/* clang-format off */
#define INITIALIZER(name, fallback) \
    { name "_initializer", rf_check_variant, fallback, .table = &rf_initializer_types }
#define VARIABLE_KEYS \
    { "trainable", rf_check_bool, .fallback = "true" }, { "share", .check = rf_check_name }
/* clang-format on */

/* From the config's seed and the variable's name, so that neither the other layers nor the ranks
 * change how it starts. The first is mixed, or it could cancel the second. */
static int64_t variable_seed(const rf_layer *layer, const char *name)
{
    uLong hash = crc32_z(0, (const Bytef *)layer->owner, strlen(layer->owner) + 1);
    hash = crc32_z(hash, (const Bytef *)name, strlen(name));
    uint64_t mixed = (uint64_t)layer->seed * 0x9E3779B97F4A7C15U;
    return (int64_t)((mixed >> 1) ^ hash);
}

static rf_value variable(const rf_layer *layer, const char *name, rf_shape shape)
{
    char key[64];
    snprintf(key, sizeof key, "%s_initializer", name);
    rf_initializer initializer =
        rf_initializer_from(setting(layer, key), shape, variable_seed(layer, name));
    rf_value value = rf_get_variable(layer->g, name, RF_FLOAT32, shape, initializer);
    return setting(layer, "trainable")->integer ? value : rf_freeze(layer->g, value);
}

/* ---- activation ---- */

typedef struct {
    const char *name;
    rf_value (*apply)(rf_graph *g, rf_value x);
} activation;

static const activation activation_rows[] = {
    { "linear", NULL },  { "relu", rf_relu },       { "sigmoid", rf_sigmoid },
    { "tanh", rf_tanh }, { "softmax", rf_softmax },
};
static const rf_choices activations = { RF_ROWS(activation_rows) };

static void activate(const rf_layer *layer, rf_layer_output *out)
{
    const activation *chosen = setting(layer, "activation")->row;
    if (chosen->apply)
        *out = (rf_layer_output){ chosen->apply(layer->g, out->value), chosen->name, out->value };
}

static const rf_key activation_keys[] = {
    { "activation", rf_check_choice, .required = true, .table = &activations },
    { 0 },
};

static rf_status build_activation(const rf_layer *layer, rf_layer_output *out)
{
    *out = layer->inputs[0];
    activate(layer, out);
    return RF_OK;
}

/* ---- dense: along the last axis ---- */

static const rf_key dense_keys[] = {
    { "units", rf_check_integer, .required = true, .min = 1, .max = INT32_MAX },
    { "activation", rf_check_choice, "linear", .table = &activations },
    { "use_bias", rf_check_bool, .fallback = "true" },
    INITIALIZER("kernel", "glorot_uniform"),
    INITIALIZER("bias", "zeros"),
    { .name = "kernel_regularizer" },
    { .name = "bias_regularizer" },
    { .name = "activity_regularizer" },
    VARIABLE_KEYS,
    { 0 },
};

static rf_status build_dense(const rf_layer *layer, rf_layer_output *out)
{
    rf_graph *g = layer->g;
    rf_shape shape = input_shape(layer, 0);
    int64_t width = shape.dims[shape.rank - 1], units = setting(layer, "units")->integer;
    shape.dims[shape.rank - 1] = units;

    rf_value x = layer->inputs[0].value;
    if (shape.rank > 2)
        x = rf_reshape(g, x, RF_SHAPE(-1, width));
    x = rf_matmul(g, x, variable(layer, "kernel", RF_SHAPE(width, units)));
    if (setting(layer, "use_bias")->integer)
        x = rf_bias_add(g, x, variable(layer, "bias", RF_SHAPE(units)));
    out->value = shape.rank > 2 ? rf_reshape(g, x, shape) : x;
    activate(layer, out);
    return RF_OK;
}

/* ---- rescale ---- */

static const rf_key rescale_keys[] = {
    { "scale", rf_check_number, .required = true, RF_ANY_FLOAT },
    { "offset", rf_check_number, "0", RF_ANY_FLOAT },
    { 0 },
};

static rf_status build_rescale(const rf_layer *layer, rf_layer_output *out)
{
    double offset = setting(layer, "offset")->number;
    rf_value scaled = rf_scale(layer->g, layer->inputs[0].value, setting(layer, "scale")->number);
    out->value = offset != 0 ? rf_shift(layer->g, scaled, offset) : scaled;
    return RF_OK;
}

/* ---- flatten and reshape ---- */

/* The logits go along, so that a loss can still fold in a sigmoid that came before. */
static void rearrange(const rf_layer *layer, rf_shape shape, rf_layer_output *out)
{
    const rf_layer_output *in = &layer->inputs[0];
    if (rf_shape_equal(shape, input_shape(layer, 0))) {
        *out = *in;
        return;
    }
    out->value = rf_reshape(layer->g, in->value, shape);
    if (strcmp(in->activation, "sigmoid") == 0) {
        out->activation = in->activation;
        out->logits = rf_reshape(layer->g, in->logits, shape);
    }
}

static rf_status build_flatten(const rf_layer *layer, rf_layer_output *out)
{
    rearrange(layer, RF_SHAPE(-1, rf_example_size(input_shape(layer, 0))), out);
    return RF_OK;
}

static const rf_key dimension = { .check = rf_check_integer, .min = -1, .max = INT32_MAX };

static const rf_key reshape_keys[] = {
    { "shape", rf_check_list, .required = true, .min = 1, .max = RF_MAX_RANK - 1,
      .table = &dimension },
    { 0 },
};

static rf_status build_reshape(const rf_layer *layer, rf_layer_output *out)
{
    const rf_setting *dims = setting(layer, "shape");
    int64_t size = rf_example_size(input_shape(layer, 0)), left = size;
    rf_shape shape = RF_SHAPE(-1);
    int open_axis = 0; /* the one given as -1 */
    for (const rf_setting *dim = dims->first; dim; dim = dim->next) {
        if (dim->integer == -1 && !open_axis)
            open_axis = shape.rank;
        else
            left = dim->integer > 0 && left % dim->integer == 0 ? left / dim->integer : 0;
        shape.dims[shape.rank++] = dim->integer;
    }
    if (open_axis ? left == 0 : left != 1)
        return rf_error(RF_ERR_SHAPE,
                        "its input %s has %" PRId64 " values per example, which do not fit the "
                        "shape %s",
                        rf_shape_text(input_shape(layer, 0)).text, size,
                        rf_setting_excerpt(dims).text);
    if (open_axis)
        shape.dims[open_axis] = left;
    rearrange(layer, shape, out);
    return RF_OK;
}

/* ---- add, multiply and concat ---- */

static rf_status refuse_shapes(rf_shape a, rf_shape b)
{
    return rf_error(RF_ERR_SHAPE, "its inputs have the shapes %s and %s, which do not fit",
                    rf_shape_text(a).text, rf_shape_text(b).text);
}

/* Axes of length 1 broadcast. Ranks must agree, or the batch would meet another axis. */
static rf_status combine(const rf_layer *layer, rf_value (*op)(rf_graph *, rf_value, rf_value),
                         rf_layer_output *out)
{
    out->value = layer->inputs[0].value;
    for (size_t i = 1; i < layer->n_inputs; i++) {
        rf_shape a = rf_value_shape(out->value), b = input_shape(layer, i);
        bool fits = a.rank == b.rank;
        for (int axis = 1; fits && axis < a.rank; axis++)
            fits = a.dims[axis] == b.dims[axis] || a.dims[axis] == 1 || b.dims[axis] == 1;
        if (!fits)
            return refuse_shapes(a, b);
        out->value = op(layer->g, out->value, layer->inputs[i].value);
    }
    return RF_OK;
}

static rf_status build_add(const rf_layer *layer, rf_layer_output *out)
{
    return combine(layer, rf_add, out);
}

static rf_status build_multiply(const rf_layer *layer, rf_layer_output *out)
{
    return combine(layer, rf_multiply, out);
}

static const rf_key concat_keys[] = {
    { "axis", rf_check_integer, "-1", .min = -RF_MAX_RANK, .max = RF_MAX_RANK },
    { 0 },
};

static rf_status build_concat(const rf_layer *layer, rf_layer_output *out)
{
    rf_shape first = input_shape(layer, 0);
    int given = (int)setting(layer, "axis")->integer, axis = given < 0 ? given + first.rank : given;
    if (axis < 1 || axis >= first.rank)
        return rf_error(RF_ERR_SHAPE, "axis %d is not one of the axes after the batch in %s", given,
                        rf_shape_text(first).text);
    rf_value values[RF_MAX_LAYER_INPUTS];
    for (size_t i = 0; i < layer->n_inputs; i++) {
        rf_shape other = input_shape(layer, i);
        other.dims[axis] = first.dims[axis];
        if (!rf_shape_equal(first, other))
            return refuse_shapes(first, input_shape(layer, i));
        values[i] = layer->inputs[i].value;
    }
    out->value = rf_concat(layer->g, values, layer->n_inputs, axis);
    return RF_OK;
}

/* ---- The table ---- */

static const rf_layer_type types[] = {
    { { "dense", dense_keys }, build_dense, .merges = false },
    { { "rescale", rescale_keys }, build_rescale, .merges = false },
    { { "flatten", NULL }, build_flatten, .merges = false },
    { { "reshape", reshape_keys }, build_reshape, .merges = false },
    { { "activation", activation_keys }, build_activation, .merges = false },
    { { "add", NULL }, build_add, .merges = true },
    { { "multiply", NULL }, build_multiply, .merges = true },
    { { "concat", concat_keys }, build_concat, .merges = true },
};

static const rf_key input_name = { .check = rf_check_text };

static const rf_key common_keys[] = {
    { "name", .check = rf_check_name },
    { "input", rf_check_list, .min = 1, .max = RF_MAX_LAYER_INPUTS, .table = &input_name },
    { 0 },
};

const rf_choices rf_layer_types = {
    RF_ROWS(types),
    .tag = "layer",
    .common_keys = common_keys,
    .absent = "conv2d max_pool avg_pool global_avg_pool batch_norm layer_norm dropout embedding "
              "normalize dot",
};
