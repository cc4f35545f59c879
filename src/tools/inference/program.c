#include "tools/inference/program.h"

#include <inttypes.h>
#include <unistd.h>

#include "base/json.h"
#include "launch/failure.h"
#include "train/inference/evaluation.h"
#include "train/inference/predict.h"
#include "train/job/data_fit.h"
#include "train/state/data_identity.h"
#include "train/state/output_path.h"
#include "train/state/trained_model.h"

/* Some faults of the data, such as an id beyond its table, show only once the model meets it. */
static void abort_while_running(rf_cluster *cluster, rf_status status)
{
    bool bad_input = status == RF_ERR_ARGUMENT || status == RF_ERR_TYPE;
    rf_abort_on_failure(cluster, status, bad_input ? EXIT_BAD_INPUT : EXIT_FAILURE);
}

/* ---- eval ---- */

static rf_status configure_eval(void *context, rf_overrides overrides, rf_config *config)
{
    const rf_inference_request *request = context;
    RF_TRY(rf_trained_load_config(request->model, overrides.at, overrides.count, config));
    return rf_trained_choose_data(config, request->data, true);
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
    rf_abort_on_failure(cluster, rf_json_print(stdout, result, RF_JSON_LINE), EXIT_FAILURE);
    fflush(stdout);
}

static int evaluate(void *context, const rf_config *config, rf_cluster *cluster, double launched_at)
{
    (void)launched_at;
    const rf_inference_request *request = context;
    rf_worker w;
    int64_t step = 0;
    rf_abort_on_failure(cluster, rf_trained_open(config, cluster, &w, &step), EXIT_BAD_INPUT);
    if (!request->data.count)
        rf_abort_on_failure(cluster, rf_data_check_evaluated(&w.job), EXIT_BAD_INPUT);
    rf_abort_on_failure(cluster, rf_check_data_fit(&w.job), EXIT_BAD_INPUT);
    rf_totals totals;
    abort_while_running(cluster, rf_evaluate(&w, &(rf_evaluate_options){ 0 }, &totals));
    rf_scores scores = rf_scores_from(&w.job.scorecard, &totals, NULL);
    if (rf_worker_is_chief(&w) && request->json)
        print_json(cluster, scores_json(&w.job, step, &scores));
    else if (rf_worker_is_chief(&w))
        print_scores(&w.job, step, &scores);
    fflush(stdout); /* mpirun may end this rank as soon as another has exited */
    rf_worker_close(&w);
    return EXIT_SUCCESS;
}

rf_rank_program rf_eval_program(rf_inference_request *request)
{
    return (rf_rank_program){ .context = request, .configure = configure_eval, .work = evaluate };
}

/* ---- predict ---- */

static rf_status configure_predict(void *context, rf_overrides overrides, rf_config *config)
{
    const rf_inference_request *request = context;
    RF_TRY(rf_trained_load_config(request->model, overrides.at, overrides.count, config));
    if (!request->data.count)
        return rf_error(RF_ERR_ARGUMENT, "predict needs --data FILE");
    RF_TRY(rf_config_choose_layer(config, request->layer));
    RF_TRY(rf_trained_choose_data(config, request->data, false));
    config->csv.kept = request->kept;
    const char *output = request->output;
    return output ? rf_output_path_check("--output", output, &(rf_protected){ .config = config })
                  : RF_OK;
}

static void report_written(const rf_inference_request *request, rf_cluster *cluster,
                           int64_t examples)
{
    const char *path = request->output;
    if (request->json)
        print_json(cluster, json_pack("{so so}", "examples", json_integer(examples), "output",
                                      rf_json_text(path)));
    else
        rf_report("wrote %" PRId64 " predictions to %s", examples, path);
}

static int predict(void *context, const rf_config *config, rf_cluster *cluster, double launched_at)
{
    (void)launched_at;
    const rf_inference_request *request = context;
    rf_worker w;
    int64_t step = 0;
    rf_abort_on_failure(cluster, rf_trained_open(config, cluster, &w, &step), EXIT_BAD_INPUT);
    const rf_predict_options options = { request->probabilities, request->classes, request->output,
                                         request->json };
    rf_predictor predictor;
    rf_abort_on_failure(cluster, rf_predictor_open(&w, &options, &predictor), EXIT_BAD_INPUT);
    rf_status status = rf_predictor_run(&predictor);
    abort_while_running(cluster, rf_predictor_close(&predictor, status));
    if (rf_worker_is_chief(&w) && options.path && !rf_path_is_open_as(options.path, STDOUT_FILENO))
        report_written(request, cluster, w.job.data.examples[RF_VALIDATION]);
    rf_worker_close(&w);
    return EXIT_SUCCESS;
}

rf_rank_program rf_predict_program(rf_inference_request *request)
{
    bool has_file_to_remove = request->output; /* if it is stopped before the end */
    return (rf_rank_program){ .context = request,
                              .configure = configure_predict,
                              .work = predict,
                              .catches_signals = has_file_to_remove };
}
