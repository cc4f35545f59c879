#include "export/signature.h"

#include <inttypes.h>
#include <string.h>

#include "data/categories/tokens.h"
#include "data/csv/decimal.h"
#include "data/elements.h"
#include "data/identifier.h"
#include "ops/nn/bags.h"
#include "tensor/json.h"
#include "train/job/outputs.h"
#include "train/state/trained_model.h"

static const rf_node *find_placeholder(const rf_frozen *model, const rf_input *input,
                                       const char *suffix)
{
    char name[sizeof(rf_short_text) + sizeof RF_SPANS_SUFFIX];
    snprintf(name, sizeof name, "%s%s", rf_identifier(input->name).text, suffix);
    const rf_node *node = rf_map_get(&model->graph->by_name, name);
    return node && rf_node_is(node, RF_OP_FED) ? node : NULL;
}

const rf_node *rf_signature_find_input(const rf_frozen *model, const rf_input *input)
{
    return find_placeholder(model, input, "");
}

const rf_node *rf_signature_find_spans(const rf_frozen *model, const rf_input *input)
{
    return input->is_list ? find_placeholder(model, input, RF_SPANS_SUFFIX) : NULL;
}

/* ONNX cannot cut a text into tokens as we do, so a text's ids are fed. */
bool rf_signature_takes_text(const rf_frozen *model, const rf_input *input)
{
    const rf_input_type type = input->spec->type;
    return model->takes_raw_values && !input->spec->tokens &&
           (input->is_list || type == RF_INPUT_CATEGORY || type == RF_INPUT_HASH ||
            type == RF_INPUT_KEY);
}

/* A list is one cell if it has a mark to split at, and otherwise lies along a last axis. */
rf_shape rf_signature_text_shape(const rf_input *input)
{
    if (!input->is_list)
        return input->layout.shape;
    rf_shape shape = input->spans.shape;
    shape.dims[shape.rank - 1] = RF_UNKNOWN;
    shape.rank -= input->spec->split != NULL;
    return shape;
}

static rf_shape shape_of(const rf_frozen *model, const rf_input *input)
{
    return rf_signature_takes_text(model, input) ? rf_signature_text_shape(input)
                                                 : input->layout.shape;
}

/* An integer has no NaN to mark a gap with. */
static bool leaves_gaps_outside(const rf_frozen *model, const rf_input *input)
{
    return input->spec->fill && !rf_signature_takes_text(model, input) &&
           !(model->takes_raw_values && rf_dtype_in(input->layout.dtype, RF_FLOATS));
}

rf_status rf_signature_keep_stored_types(const rf_job *job, rf_checkpoint *checkpoint,
                                         rf_frozen *model)
{
    for (size_t i = 0; i < job->data.n_inputs; i++) {
        const rf_input *input = &job->data.inputs[i];
        const rf_node *node = rf_map_get(&model->graph->by_name, rf_identifier(input->name).text);
        const char *type = rf_trained_widened_from(checkpoint, input->name);
        if (type && rf_signature_find_input(model, input))
            RF_TRY(rf_map_put(&model->stored_types, node->name, (void *)type));
    }
    return RF_OK;
}

static const char *type_of(const rf_frozen *model, const rf_input *input)
{
    const char *stored = rf_map_get(&model->stored_types, rf_identifier(input->name).text);
    if (rf_signature_takes_text(model, input))
        return "string";
    return stored ? stored : rf_dtype_name(input->layout.dtype);
}

static rf_names names_of(const rf_vocabulary *vocabulary)
{
    return (rf_names){ vocabulary->names.at, vocabulary->names.count };
}

/* ---- JSON ---- */

/* Its first size is that of the batch, which is free. */
static json_t *tensor_json(const char *name, const rf_tensor *like)
{
    json_t *out = json_pack("{so}", "name", rf_json_text(name));
    rf_json_set_type(&out, like->dtype, rf_shape_with_rows(like->shape, RF_UNKNOWN));
    return out;
}

static void set_names(json_t **object, const char *key, rf_names names)
{
    if (!names.count)
        return;
    json_t *list = json_array();
    for (size_t i = 0; i < names.count; i++)
        rf_json_append(&list, rf_json_text(names.at[i]));
    rf_json_set(object, key, list);
}

static json_t *fill_json(const rf_input *input, const rf_input_spec *spec, size_t column)
{
    if (rf_input_has_names(spec))
        return rf_json_text(spec->fill);
    if (input->means)
        return rf_json_number(input->means[column]);
    rf_decimal number; /* the config has checked that it is one */
    int64_t whole = 0;
    if (!rf_decimal_parse(spec->fill, strlen(spec->fill), &number) ||
        rf_decimal_to_integer(&number, &whole))
        return json_integer(whole);
    return rf_json_number(rf_decimal_to_float(&number));
}

static void describe_lists(const rf_input *input, const rf_input_spec *spec, const rf_node *spans,
                           json_t **out)
{
    if (spec->tokens) {
        rf_json_set(out, "tokens", rf_json_text(rf_token_kind_names[spec->tokens - 1]));
        rf_json_set(out, "lowercase", json_boolean(spec->lowercase));
    }
    if (spec->split)
        rf_json_set(out, "split", rf_json_text(spec->split));
    if (spec->truncate)
        rf_json_set(out, "truncate",
                    rf_json_text(spec->truncate == RF_TRUNCATE_START ? "start" : "end"));
    if (spec->max_length || (input->is_list && spec->is_unpooled))
        rf_json_set(out, "max_length",
                    json_integer(spec->max_length ? spec->max_length : input->bounds.longest));
    if (spans)
        rf_json_set(out, "spans", tensor_json(spans->name, &input->spans));
}

static json_t *input_json(const rf_frozen *model, const rf_input *input, const rf_input_spec *spec)
{
    json_t *out = tensor_json(rf_identifier(input->name).text,
                              &(rf_tensor){ input->layout.dtype, shape_of(model, input), NULL });
    rf_json_set(&out, "dtype", rf_json_text(type_of(model, input)));
    bool is_renamed = strcmp(rf_identifier(input->name).text, input->name) != 0;
    set_names(&out, "columns", is_renamed ? rf_input_columns(spec) : spec->columns);
    if (rf_signature_takes_text(model, input))
        return out;
    if (spec->type == RF_INPUT_KEY)
        rf_json_set(&out, "keys", json_true());
    if (leaves_gaps_outside(model, input)) {
        json_t *fills = json_array();
        size_t count = input->means ? (size_t)rf_elements_per_row(input->layout.shape)
                                    : rf_input_columns(spec).count;
        for (size_t i = 0; i < count; i++)
            rf_json_append(&fills, fill_json(input, spec, i));
        rf_json_set(&out, "fill", fills);
    }
    set_names(&out, "vocabulary", names_of(&input->vocabulary));
    if (input->vocabulary.names.count)
        rf_json_set(&out, "first_id", json_integer(!spec->is_target));
    if (spec->buckets)
        rf_json_set(&out, "buckets", json_integer(spec->buckets));
    if (spec->is_separate)
        rf_json_set(&out, "separate", json_true());
    describe_lists(input, spec, rf_signature_find_spans(model, input), &out);
    return out;
}

rf_status rf_signature_format(const rf_job *job, const rf_frozen *model, char **out)
{
    rf_names columns;
    RF_TRY(rf_job_output_columns(job, &columns));
    json_t *inputs = json_array(), *output = tensor_json(RF_OUTPUT_NAME, &model->output);
    for (size_t i = 0; i < job->data.n_inputs; i++)
        if (rf_signature_find_input(model, &job->data.inputs[i]))
            rf_json_append(
                &inputs, input_json(model, &job->data.inputs[i], &job->config->inputs.at[i].spec));
    set_names(&output, "columns", columns);
    set_names(&output, "classes", names_of(rf_job_classes(job)));
    json_t *signature =
        json_pack("{so so so}", "global_step", json_integer(job->config->trained_step), "inputs",
                  inputs, "output", output);
    return rf_json_format(signature, RF_JSON_LINE, out);
}

/* ---- For people ---- */

static void print_tensor(FILE *stream, const char *name, const char *type, rf_shape shape)
{
    fprintf(stream, "  %s: %s %s", name, type, rf_shape_text(shape).text);
}

static void print_encoding(const rf_frozen *model, const rf_input *input, FILE *stream)
{
    const rf_input_spec *spec = input->spec;
    const rf_node *spans = rf_signature_find_spans(model, input);
    if (spec->buckets)
        fprintf(stream, ", the CRC-32 of a name modulo %" PRId64, spec->buckets);
    if (spec->type == RF_INPUT_KEY)
        fputs(", keys", stream);
    if (input->vocabulary.names.count)
        fprintf(stream, ", ids of the %zu names that --json lists", input->vocabulary.names.count);
    if (spec->is_separate)
        fputs(", separate for each column", stream);
    if (spans)
        fprintf(stream, ", as lists whose starts and lengths are in %s: int64 %s", spans->name,
                rf_shape_text(input->spans.shape).text);
    if (leaves_gaps_outside(model, input))
        fputs(", with missing cells filled as --json says", stream);
}

void rf_signature_print(const rf_job *job, const rf_frozen *model, FILE *stream)
{
    for (size_t i = 0; i < job->data.n_inputs; i++) {
        const rf_input *input = &job->data.inputs[i];
        if (!rf_signature_find_input(model, input))
            continue;
        print_tensor(stream, rf_identifier(input->name).text, type_of(model, input),
                     shape_of(model, input));
        if (!rf_signature_takes_text(model, input))
            print_encoding(model, input, stream);
        fputc('\n', stream);
    }
    print_tensor(stream, RF_OUTPUT_NAME, rf_dtype_name(model->output.dtype), model->output.shape);
    if (rf_job_classes(job)->names.count)
        fprintf(stream, ", for the %zu classes that --json lists",
                rf_job_classes(job)->names.count);
    fputc('\n', stream);
}
