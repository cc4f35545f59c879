/* rankflow eval and rankflow predict. */
#include <inttypes.h>
#include <unistd.h>

#include "base/json.h"
#include "launch/signals.h"
#include "ranks.h"
#include "train/inference/evaluation.h"
#include "train/inference/predict.h"
#include "train/job/data_fit.h"
#include "train/state/data_identity.h"
#include "train/state/output_path.h"
#include "train/state/trained_model.h"

static rf_names data_of(const arguments *args)
{
    word_list data = flag_values(args, "--data");
    return (rf_names){ data.at, data.count };
}

/* Some faults of the data, such as an id beyond its table, show only once the model meets it. */
static void abort_while_running(rf_cluster *cluster, rf_status status)
{
    bool bad_input = status == RF_ERR_ARGUMENT || status == RF_ERR_TYPE;
    abort_on_failure(cluster, status, bad_input ? EXIT_BAD_INPUT : EXIT_FAILURE);
}

/* ---- eval ---- */

static rf_status load_for_eval(const arguments *args, rf_config *config)
{
    RF_TRY(load_config_with(rf_trained_load_config, args, config));
    return rf_trained_choose_data(config, data_of(args), true);
}

static void print_scores(const rf_job *job, int64_t step, const rf_scores *scores)
{
    printf("%" PRId64 " examples at step %" PRId64, job->data.examples[RF_VALIDATION], step);
    for (size_t i = 0; i < scores->count; i++)
        printf("%s %s %#.4g", i ? "," : ":", scores->at[i].name, scores->at[i].value);
    putchar('\n');
}

static json_t *scores_json(const rf_job *job, int64_t step, const rf_scores *scores)
{
    json_t *out = json_object();
    rf_json_set(&out, "global_step", json_integer(step));
    rf_json_set(&out, "examples", json_integer(job->data.examples[RF_VALIDATION]));
    rf_json_set(&out, "metrics", rf_scores_json(scores));
    return out;
}

static void print_json(rf_cluster *cluster, json_t *result)
{
    abort_on_failure(cluster, rf_json_print(stdout, result, RF_JSON_LINE), EXIT_FAILURE);
    fflush(stdout);
}

static int evaluate(const arguments *args, const rf_config *config, rf_cluster *cluster,
                    double launched_at)
{
    (void)launched_at;
    rf_worker w;
    int64_t step = 0;
    abort_on_failure(cluster, rf_trained_open(config, cluster, &w, &step), EXIT_BAD_INPUT);
    if (!data_of(args).count)
        abort_on_failure(cluster, rf_data_check_evaluated(&w.job), EXIT_BAD_INPUT);
    abort_on_failure(cluster, rf_check_data_fit(&w.job), EXIT_BAD_INPUT);
    rf_totals totals;
    abort_while_running(cluster, rf_evaluate(&w, &(rf_evaluate_options){ 0 }, &totals));
    rf_scores scores = rf_scores_from(&w.job.scorecard, &totals, NULL);
    if (rf_worker_is_chief(&w) && flag_value(args, "--json"))
        print_json(cluster, scores_json(&w.job, step, &scores));
    else if (rf_worker_is_chief(&w))
        print_scores(&w.job, step, &scores);
    fflush(stdout); /* mpirun may end this rank as soon as another has exited */
    rf_worker_close(&w);
    return EXIT_SUCCESS;
}

static int run_eval(const arguments *args)
{
    return run_on_ranks(args, &(rank_program){ .load = load_for_eval, .work = evaluate });
}

/* ---- predict ---- */

static rf_status load_for_predict(const arguments *args, rf_config *config)
{
    RF_TRY(load_config_with(rf_trained_load_config, args, config));
    if (!data_of(args).count)
        return rf_error(RF_ERR_ARGUMENT, "predict needs --data FILE");
    RF_TRY(rf_config_choose_layer(config, flag_value(args, "--layer")));
    RF_TRY(rf_trained_choose_data(config, data_of(args), false));
    const word_list kept = flag_values(args, "--keep");
    config->csv.kept = (rf_names){ kept.at, kept.count };
    const char *output = flag_value(args, "--output");
    return output ? rf_output_path_check("--output", output, &(rf_protected){ .config = config })
                  : RF_OK;
}

static void report_written(const arguments *args, rf_cluster *cluster, int64_t examples)
{
    const char *path = flag_value(args, "--output");
    if (flag_value(args, "--json"))
        print_json(cluster, json_pack("{so so}", "examples", json_integer(examples), "output",
                                      rf_json_text(path)));
    else
        rf_report("wrote %" PRId64 " predictions to %s", examples, path);
}

static int predict(const arguments *args, const rf_config *config, rf_cluster *cluster,
                   double launched_at)
{
    (void)launched_at;
    rf_worker w;
    int64_t step = 0;
    abort_on_failure(cluster, rf_trained_open(config, cluster, &w, &step), EXIT_BAD_INPUT);
    const rf_predict_options options = { flag_value(args, "--probabilities"),
                                         flag_value(args, "--classes"),
                                         flag_value(args, "--output"), flag_value(args, "--json") };
    rf_predictor predictor;
    abort_on_failure(cluster, rf_predictor_open(&w, &options, &predictor), EXIT_BAD_INPUT);
    rf_status status = rf_predictor_run(&predictor);
    abort_while_running(cluster, rf_predictor_close(&predictor, status));
    if (rf_worker_is_chief(&w) && options.path && !rf_path_is_open_as(options.path, STDOUT_FILENO))
        report_written(args, cluster, w.job.data.examples[RF_VALIDATION]);
    rf_worker_close(&w);
    return EXIT_SUCCESS;
}

static int run_predict(const arguments *args)
{
    if (flag_value(args, "--output")) /* so that an unfinished file is removed */
        rf_stop_catch_signals();
    return run_on_ranks(args, &(rank_program){ .load = load_for_predict, .work = predict });
}

/* ---- The commands ---- */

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
