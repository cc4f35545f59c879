/* rankflow eval and rankflow predict. */
#include "flag_values.h"
#include "launch/signals.h"
#include "ranks.h"
#include "tools/inference/program.h"
#include "train/state/trained_model.h"

static rf_status load_for_eval(const arguments *args, void *request, rf_config *config)
{
    RF_TRY(load_config_with(rf_trained_load_config, args, config));
    return rf_eval_configure(request, config);
}

static int run_eval(const arguments *args)
{
    rf_inference_request request = { .data = flag_names(args, "--data"),
                                     .json = flag_value(args, "--json") };
    return run_on_ranks(args, load_for_eval, rf_eval_program(&request));
}

static rf_status load_for_predict(const arguments *args, void *request, rf_config *config)
{
    RF_TRY(load_config_with(rf_trained_load_config, args, config));
    return rf_predict_configure(request, config);
}

static int run_predict(const arguments *args)
{
    rf_inference_request request = {
        .data = flag_names(args, "--data"),
        .json = flag_value(args, "--json"),
        .layer = flag_value(args, "--layer"),
        .kept = flag_names(args, "--keep"),
        .output = flag_value(args, "--output"),
        .probabilities = flag_value(args, "--probabilities"),
        .classes = flag_value(args, "--classes"),
    };
    if (request.output) /* so that an unfinished file is removed */
        rf_stop_catch_signals();
    return run_on_ranks(args, load_for_predict, rf_predict_program(&request));
}

static const flag inference_flags[] = {
    { "--data", "[INPUT=]FILE", "examples, for all inputs or for one; may be repeated",
      .takes_files = true },
    { "--precision", "float32|tf32|bfloat16", "of matrix products (default: float32)",
      .key = "train.precision" },
    { 0 },
};

static const flag output_flags[] = {
    { "--output", "FILE", .summary = "a .csv, .json, .npy or .h5 file (default: CSV on stdout)" },
    { "--layer", "NAME",
      .summary = "give that layer's output, from only the inputs that it needs" },
    { "--probabilities", .summary = "apply the loss's softmax or sigmoid" },
    { "--classes", .summary = "give the likeliest class, by name where it has one" },
    { "--keep", "COLUMN", .summary = "copy a column of the data to the output; may be repeated" },
    { 0 },
};

const command eval_command = {
    .name = "eval",
    .operand = "MODEL",
    .summary = "Measure a model's loss and metrics, by default on its run's validation data",
    .run = run_eval,
    .flags = { inference_flags, set_flags, cluster_flags, json_flags },
    .starts_ranks = true,
};

const command predict_command = {
    .name = "predict",
    .operand = "MODEL",
    .summary = "Write a model's outputs for new data",
    .run = run_predict,
    .flags = { inference_flags, output_flags, set_flags, cluster_flags, json_flags },
    .starts_ranks = true,
};
