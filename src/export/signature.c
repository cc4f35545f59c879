#include "export/signature.h"

#include <inttypes.h>
#include <string.h>

#include "data/csv/decimal.h"

/* Targets stay behind, and so does an input that the output does not depend on. */
static bool is_exported(const rf_frozen *model, const rf_input *input)
{
    const rf_node *node = rf_map_get(&model->graph->by_name, input->name);
    return node && rf_node_is(node, RF_OP_FED);
}

static rf_names names_of(const rf_vocabulary *vocabulary)
{
    return (rf_names){ vocabulary->names.at, vocabulary->names.count };
}

/* ---- JSON ---- */

static void write_tensor(FILE *stream, const char *name, const rf_tensor *like)
{
    fputs("{\"name\": ", stream);
    rf_write_json_string(stream, name);
    fprintf(stream, ", \"dtype\": \"%s\", \"shape\": [null", rf_dtype_name(like->dtype));
    for (int i = 1; i < like->shape.rank; i++)
        fprintf(stream, ", %" PRId64, like->shape.dims[i]);
    fputc(']', stream);
}

static void write_names(FILE *stream, const char *key, rf_names names)
{
    for (size_t i = 0; i < names.count; i++) {
        if (i == 0)
            fprintf(stream, ", \"%s\": [", key);
        rf_write_json_string(stream, names.at[i]);
        fputs(i + 1 < names.count ? ", " : "]", stream);
    }
}

/* The config has checked it, but JSON does not take every way to spell it. */
static void write_given_number(FILE *stream, const rf_input_spec *spec)
{
    rf_decimal number;
    int64_t whole = 0;
    if (!rf_decimal_parse(spec->fill, strlen(spec->fill), &number) ||
        rf_decimal_to_integer(&number, &whole))
        fprintf(stream, "%" PRId64, whole);
    else
        fprintf(stream, "%.9g", (double)rf_decimal_to_float(&number));
}

/* One for each column. */
static void write_fills(FILE *stream, const rf_input *input, const rf_input_spec *spec)
{
    size_t count = spec->fill ? rf_input_columns(spec).count : 0;
    for (size_t i = 0; i < count; i++) {
        fputs(i ? "" : ", \"fill\": [", stream);
        if (rf_input_has_names(spec))
            rf_write_json_string(stream, spec->fill);
        else if (input->means)
            fprintf(stream, "%.9g", (double)input->means[i]);
        else
            write_given_number(stream, spec);
        fputs(i + 1 < count ? ", " : "]", stream);
    }
}

static void write_input(FILE *stream, const rf_input *input, const rf_input_spec *spec)
{
    write_tensor(stream, input->name, &input->layout);
    write_names(stream, "columns", spec->columns);
    write_fills(stream, input, spec);
    write_names(stream, "vocabulary", names_of(&input->vocabulary));
    if (input->vocabulary.names.count)
        fprintf(stream, ", \"first_id\": %d", !spec->is_target);
    if (spec->buckets)
        fprintf(stream, ", \"buckets\": %" PRId64, spec->buckets);
    fputc('}', stream);
}

rf_status rf_signature_format(const rf_job *job, const rf_frozen *model, char **out)
{
    char *text = NULL;
    size_t size = 0;
    FILE *stream = open_memstream(&text, &size);
    if (!stream)
        return rf_error_errno(RF_ERR_MEMORY, "cannot describe the model");
    fprintf(stream, "{\"global_step\": %" PRId64 ", \"inputs\": [", job->config->trained_step);
    for (size_t i = 0, written = 0; i < job->data.n_inputs; i++) {
        if (!is_exported(model, &job->data.inputs[i]))
            continue;
        fputs(written++ ? ", " : "", stream);
        write_input(stream, &job->data.inputs[i], &job->config->inputs.at[i].spec);
    }
    fputs("], \"output\": ", stream);
    write_tensor(stream, RF_OUTPUT_NAME, &model->output);
    write_names(stream, "classes", names_of(rf_job_classes(job)));
    fputs("}}", stream);
    if (fclose(stream) != 0) {
        free(text);
        return rf_error_errno(RF_ERR_MEMORY, "cannot describe the model");
    }
    *out = text;
    return RF_OK;
}

/* ---- For people ---- */

static void print_tensor(FILE *stream, const char *name, const rf_tensor *like)
{
    fprintf(stream, "  %s: %s %s", name, rf_dtype_name(like->dtype),
            rf_shape_text(like->shape).text);
}

void rf_signature_print(const rf_job *job, const rf_frozen *model, FILE *stream)
{
    for (size_t i = 0; i < job->data.n_inputs; i++) {
        const rf_input *input = &job->data.inputs[i];
        const rf_input_spec *spec = &job->config->inputs.at[i].spec;
        if (!is_exported(model, input))
            continue;
        print_tensor(stream, input->name, &input->layout);
        if (spec->buckets)
            fprintf(stream, ", the CRC-32 of a name modulo %" PRId64, spec->buckets);
        if (input->vocabulary.names.count)
            fprintf(stream, ", ids of the %zu names that --json lists",
                    input->vocabulary.names.count);
        if (spec->fill)
            fputs(", with missing cells filled as --json says", stream);
        fputc('\n', stream);
    }
    print_tensor(stream, RF_OUTPUT_NAME, &model->output);
    if (rf_job_classes(job)->names.count)
        fprintf(stream, ", for the %zu classes that --json lists",
                rf_job_classes(job)->names.count);
    fputc('\n', stream);
}
