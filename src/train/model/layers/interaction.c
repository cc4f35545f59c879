/* The layers that make features interact: dot_interaction, factorization_machine and cross. */
#include "ops/nn/dense.h"
#include "ops/nn/pair_dots.h"
#include "tensor/tensor.h"
#include "train/model/layers/sequence.h"

#define MAX_VECTORS 4096

/* Each input's vectors, as [batch, n, dim]. Padding is zeros, which add nothing to a product. */
static rf_status list_vectors(const rf_layer *layer, rf_value *parts)
{
    rf_graph *g = layer->g;
    rf_shape first = rf_layer_input_shape(layer, 0);
    const rf_setting *names = rf_layer_setting(layer, "input"), *name = names->first;
    for (size_t i = 0; i < layer->n_inputs; i++, name = name->next) {
        rf_shape shape = rf_layer_input_shape(layer, i);
        if (shape.rank > 3)
            return rf_error(RF_ERR_SHAPE,
                            "\"%s\" has the shape %s, expected [batch, dim] or [batch, n, dim]",
                            name->text, rf_shape_text(shape).text);
        if (shape.dims[shape.rank - 1] != first.dims[first.rank - 1])
            return rf_error(RF_ERR_SHAPE,
                            "its vectors must have one width, but \"%s\" is %s and \"%s\" is %s",
                            names->first->text, rf_shape_text(first).text, name->text,
                            rf_shape_text(shape).text);
        parts[i] = rf_fill_padding(g, &layer->inputs[i], 0);
        if (shape.rank == 2)
            parts[i] = rf_expand_dims(g, parts[i], 1);
    }
    if (layer->n_inputs == 1 && rf_value_shape(*parts).dims[1] == 1)
        return rf_error(RF_ERR_SHAPE, "its input %s is one vector, and a pair takes two",
                        rf_shape_text(first).text);
    return rf_graph_status(g);
}

/* ---- dot_interaction: the pairs (1,0), (2,0), (2,1), (3,0) and so on, as in DLRM ---- */

static rf_status build_dot_interaction(const rf_layer *layer, rf_layer_output *out)
{
    rf_value parts[RF_MAX_LAYER_INPUTS];
    int64_t n = 0;
    RF_TRY(list_vectors(layer, parts));
    for (size_t i = 0; i < layer->n_inputs; i++) {
        rf_shape shape = rf_value_shape(parts[i]);
        n += shape.dims[1];
        if (shape.dims[1] == RF_UNKNOWN || n > MAX_VECTORS)
            return rf_error(RF_ERR_SHAPE,
                            "it takes a fixed number of vectors, at most %d in all, but has %s; "
                            "pool a list first",
                            MAX_VECTORS, rf_shape_text(shape).text);
    }
    out->value = rf_pair_dots_of(layer->g, parts, layer->n_inputs);
    return RF_OK;
}

static const rf_layer_type dot_interaction = { { "dot_interaction", NULL },
                                               .build = build_dot_interaction,
                                               .optional_inputs = RF_MAX_LAYER_INPUTS - 1 };
RF_REGISTER_LAYER(dot_interaction)

/* ---- factorization_machine: the sum of those products, in time linear in the vectors ---- */

static rf_status build_factorization_machine(const rf_layer *layer, rf_layer_output *out)
{
    rf_graph *g = layer->g;
    rf_value parts[RF_MAX_LAYER_INPUTS] = { 0 };
    RF_TRY(list_vectors(layer, parts));
    rf_value vectors = layer->n_inputs > 1 ? rf_concat(g, parts, layer->n_inputs, 1) : *parts;
    rf_value square_of_sum = rf_square(g, rf_reduce_sum(g, vectors, RF_INTS(1), false));
    rf_value sum_of_squares = rf_reduce_sum(g, rf_square(g, vectors), RF_INTS(1), false);
    rf_value twice = rf_subtract(g, square_of_sum, sum_of_squares);
    out->value = rf_scale(g, rf_reduce_sum(g, twice, RF_INTS(1), true), 0.5);
    return RF_OK;
}

static const rf_layer_type factorization_machine = { { "factorization_machine", NULL },
                                                     .build = build_factorization_machine,
                                                     .optional_inputs = RF_MAX_LAYER_INPUTS - 1 };
RF_REGISTER_LAYER(factorization_machine)

/* ---- cross: x0 * (x @ kernel + bias) + x, as in DCN-v2 ---- */

static const rf_key cross_keys[] = {
    { "projection_dim", rf_check_integer, .min = 1, .max = INT32_MAX },
    { "use_bias", rf_check_bool, .fallback = "true" },
    RF_VARIABLE_KEYS("kernel", "glorot_uniform"),
    RF_VARIABLE_KEYS("bias", "zeros"),
    RF_OWNER_KEYS,
    { 0 },
};

static rf_status build_cross(const rf_layer *layer, rf_layer_output *out)
{
    rf_graph *g = layer->g;
    rf_value x0 = layer->inputs[0].value, x = layer->inputs[layer->n_inputs - 1].value;
    rf_shape shape = rf_value_shape(x0);
    if (!rf_shape_equal(shape, rf_value_shape(x)))
        return rf_error(RF_ERR_SHAPE, "its inputs have the shapes %s and %s, which differ",
                        rf_shape_text(shape).text, rf_shape_text(rf_value_shape(x)).text);
    int64_t width = shape.dims[shape.rank - 1];
    int64_t inner = rf_setting_integer(layer->settings, "projection_dim", width);
    rf_value y = x, bias = RF_NONE;
    if (rf_layer_setting(layer, "projection_dim"))
        y = rf_project(g, y, rf_layer_variable(layer, "projection/kernel", RF_SHAPE(width, inner)),
                       false, RF_NONE);
    rf_value kernel = rf_layer_variable(layer, "kernel", RF_SHAPE(inner, width));
    if (rf_layer_setting(layer, "use_bias")->integer)
        bias = rf_layer_variable(layer, "bias", RF_SHAPE(width));
    out->value = rf_add(g, rf_multiply(g, x0, rf_project(g, y, kernel, false, bias)), x);
    rf_layer_inherit_mask(layer, out);
    return RF_OK;
}

static const rf_layer_type cross = { { "cross", cross_keys },
                                     .build = build_cross,
                                     .optional_inputs = 1,
                                     .chained_input = 1,
                                     .causality = RF_DECODES };
RF_REGISTER_LAYER(cross)
