#include "train/losses.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>

#include "tensor/tensor.h"
#include "train/spelling.h"

typedef struct {
    rf_variant variant;
    rf_value (*build)(rf_graph *g, rf_value scores, rf_value truth);
    rf_target_kind kind;    /* of a target that has the output's shape */
    const char *activation; /* that the loss applies itself, or NULL */
} loss_type;

static const loss_type types[] = {
    { { "softmax_cross_entropy", NULL },
      rf_softmax_cross_entropy,
      RF_TARGET_DISTRIBUTIONS,
      "softmax" },
    { { "sigmoid_cross_entropy", NULL },
      rf_sigmoid_cross_entropy,
      RF_TARGET_PROBABILITIES,
      "sigmoid" },
    { { "mean_squared_error", NULL }, rf_squared_difference, RF_TARGET_NUMBERS, NULL },
};

static const rf_key common_keys[] = {
    { "target", rf_check_text, .required = true },
    { 0 },
};

const rf_choices rf_loss_types = { RF_ROWS(types), .tag = "type", .common_keys = common_keys };

/* A loss never broadcasts. Only a last axis of length 1 may be there or not. */
static rf_status match_shapes(const loss_type *type, rf_shape output, rf_shape target,
                              rf_target_kind *kind)
{
    rf_shape given = target, ids = output;
    ids.dims[ids.rank - 1] = 1;
    bool has_classes = type->kind == RF_TARGET_DISTRIBUTIONS;
    if (has_classes && rf_shape_equal(output, ids))
        return rf_error(RF_ERR_SHAPE,
                        "the output %s has one class; give it a unit for each class, or use "
                        "sigmoid_cross_entropy",
                        rf_shape_text(output).text);
    if (target.rank == output.rank - 1)
        target.dims[target.rank++] = 1;

    *kind = has_classes && rf_shape_equal(target, ids) ? RF_TARGET_CLASS_IDS : type->kind;
    if (*kind == RF_TARGET_CLASS_IDS || rf_shape_equal(target, output))
        return RF_OK;
    return rf_error(RF_ERR_SHAPE, "the output has shape %s, but the target has %s%s",
                    rf_shape_text(output).text, rf_shape_text(given).text,
                    output.rank > given.rank + 1 ? "; is a flatten layer missing?" : "");
}

static rf_value convert(rf_graph *g, rf_value x, rf_dtype dtype, rf_shape shape)
{
    if (rf_value_dtype(x) != dtype)
        x = rf_cast(g, x, dtype);
    return rf_shape_equal(rf_value_shape(x), shape) ? x : rf_reshape(g, x, shape);
}

rf_status rf_loss_build(rf_graph *g, const rf_setting *settings, const rf_layer_output *output,
                        rf_value target, rf_comparison *out)
{
    const loss_type *type = settings->row;
    rf_value scores = output->value;
    if (type->activation && rf_word_in(output->activation, "softmax sigmoid")) {
        if (strcmp(output->activation, type->activation) != 0)
            return rf_error(RF_ERR_ARGUMENT, "the layer ends in %s, but the loss applies %s",
                            output->activation, type->activation);
        scores = output->logits;
    }

    rf_shape shape = rf_value_shape(scores);
    RF_TRY(match_shapes(type, shape, rf_value_shape(target), &out->kind));
    out->width = shape.dims[shape.rank - 1];
    out->rows_per_example = rf_example_size(shape) / out->width;
    out->scores = convert(g, scores, RF_FLOAT32, RF_SHAPE(-1, out->width));
    out->truth = out->kind == RF_TARGET_CLASS_IDS
                     ? convert(g, target, RF_INT64, RF_SHAPE(-1))
                     : convert(g, target, RF_FLOAT32, RF_SHAPE(-1, out->width));
    out->losses = type->build(g, out->scores, out->truth);
    return rf_graph_status(g);
}

static rf_status check_row(const rf_comparison *comparison, const rf_tensor *targets, int64_t row)
{
    int64_t width = comparison->width;
    if (comparison->kind == RF_TARGET_CLASS_IDS) {
        double id = rf_tensor_at(targets, row);
        if (id >= 0 && id < (double)width && id == floor(id))
            return RF_OK;
        return rf_error(RF_ERR_ARGUMENT,
                        "the label %.15g is outside the model's %" PRId64 " classes, 0 to %" PRId64,
                        id, width, width - 1);
    }
    double sum = 0;
    for (int64_t i = row * width; i < (row + 1) * width; i++) {
        double probability = rf_tensor_at(targets, i);
        if (!(probability >= 0 && probability <= 1))
            return rf_error(RF_ERR_ARGUMENT, "the label %.15g is not between 0 and 1", probability);
        sum += probability;
    }
    const double rounding = 0.02; /* enough for probabilities that were written with two digits */
    if (comparison->kind == RF_TARGET_DISTRIBUTIONS && fabs(sum - 1) > rounding)
        return rf_error(RF_ERR_ARGUMENT, "the one-hot label adds up to %g, not 1", sum);
    return RF_OK;
}

rf_status rf_loss_check_targets(const rf_comparison *comparison, const rf_tensor *targets,
                                int64_t *example)
{
    if (comparison->kind == RF_TARGET_NUMBERS)
        return RF_OK;
    for (int64_t row = 0; row < targets->shape.dims[0] * comparison->rows_per_example; row++) {
        *example = row / comparison->rows_per_example;
        RF_TRY(check_row(comparison, targets, row));
    }
    return RF_OK;
}
