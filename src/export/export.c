#include "export/export.h"

#include <inttypes.h>
#include <string.h>

#include "export/onnx/onnx.h"
#include "export/onnx/original.h"
#include "export/signature.h"
#include "train/job/outputs.h"
#include "train/state/output_path.h"
#include "train/state/trained_model.h"

typedef struct {
    const char *name, *title, *ending;
    rf_status (*write)(const rf_job *job, const rf_frozen *model, const char *signature,
                       void **bytes, size_t *size);
    bool takes_stored_types; /* such as uint16 and strings */
    rf_export_target target;
} format;

static rf_status write_graphdef(const rf_job *job, const rf_frozen *model, const char *signature,
                                void **bytes, size_t *size)
{
    (void)job, (void)signature; /* a GraphDef has no place for it */
    return rf_frozen_write_graphdef(model, bytes, size);
}

static const format formats[] = {
    { "graphdef",
      "a frozen GraphDef",
      ".pb",
      write_graphdef,
      false,
      { .has_recurrent_layers = false } },
    { "onnx", "ONNX", ".onnx", rf_onnx_write, true, { .has_recurrent_layers = true } },
};

/* All is released at the end, however far it came. */
typedef struct {
    const format *format;
    rf_config config;
    rf_job job;
    rf_checkpoint *checkpoint;
    rf_frozen model;
    rf_onnx_model *original; /* in its place, where training started from an ONNX file */
    char *signature;
    void *bytes;
    size_t size;
} export_run;

static rf_status choose_format(const rf_export_request *request, export_run *run)
{
    const char *name = request->format, *ending = strrchr(request->path, '.');
    for (run->format = formats; run->format < formats + RF_LENGTH(formats); run->format++)
        if (name ? strcmp(name, run->format->name) == 0
                 : ending && strcmp(ending, run->format->ending) == 0)
            return RF_OK;
    if (!name)
        return rf_error(RF_ERR_ARGUMENT, "export needs --format graphdef or --format onnx");
    return rf_error(RF_ERR_ARGUMENT, "--format must be graphdef or onnx, not \"%s\"", name);
}

static rf_status make_bytes(const rf_export_request *request, export_run *run)
{
    RF_TRY(choose_format(request, run));
    RF_TRY(rf_trained_load_config(request->model, NULL, 0, &run->config));
    if (*run->config.trained_notice)
        rf_report("%s", run->config.trained_notice);
    RF_TRY(
        rf_output_path_check("--output", request->path, &(rf_protected){ .config = &run->config }));
    RF_TRY(rf_config_choose_layer(&run->config, request->layer));
    rf_trained_choose_no_data(&run->config);
    RF_TRY(rf_job_open(&run->config, &run->job));
    rf_value output;
    RF_TRY(rf_job_add_output(&run->job, request->probabilities, &output));

    RF_TRY(rf_checkpoint_open(run->config.trained, &run->checkpoint));
    if (run->format->write == rf_onnx_write && !request->probabilities && !request->layer)
        RF_TRY(rf_original_open(&run->job, run->checkpoint, &run->original));
    if (run->original)
        return rf_original_write(&run->job, run->original, run->checkpoint, &run->bytes, &run->size,
                                 &run->signature);
    RF_TRY(rf_freeze_graph(output, run->checkpoint, run->format->target, &run->model));
    run->model.takes_raw_values = run->format->takes_stored_types && !request->encoded;
    if (run->format->takes_stored_types)
        RF_TRY(rf_signature_keep_stored_types(&run->job, run->checkpoint, &run->model));
    RF_TRY(rf_signature_format(&run->job, &run->model, &run->signature));
    return run->format->write(&run->job, &run->model, run->signature, &run->bytes, &run->size);
}

static rf_status export_model(const rf_export_request *request, export_run *run, FILE *stream)
{
    RF_TRY(make_bytes(request, run));
    RF_TRY(rf_file_write(request->path, run->bytes, run->size));
    if (!stream)
        return RF_OK;
    if (request->json) {
        fprintf(stream, "%s\n", run->signature);
        return RF_OK;
    }
    rf_report("wrote step %" PRId64 " to %s as %s, %s", rf_checkpoint_step(run->checkpoint),
              request->path, run->format->title, rf_bytes_text(run->size).text);
    if (run->original)
        rf_original_print(run->original, stream);
    else
        rf_signature_print(&run->job, &run->model, stream);
    return RF_OK;
}

rf_status rf_export(const rf_export_request *request, FILE *stream)
{
    export_run run = { 0 };
    rf_status status = export_model(request, &run, stream);
    free(run.bytes);
    free(run.signature);
    rf_onnx_model_destroy(run.original);
    rf_map_release(&run.model.stored_types, NULL);
    rf_graph_destroy(run.model.graph);
    rf_checkpoint_destroy(run.checkpoint);
    rf_job_close(&run.job);
    rf_config_release(&run.config);
    return status;
}
