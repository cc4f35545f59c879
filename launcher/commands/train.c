/* rankflow train. */
#include <string.h>

#include "launch/signals.h"
#include "logging_flags.h"
#include "ranks.h"
#include "train/loop/trainer.h"
#include "train/state/continuation.h"

/* runs/NAME for the config NAME.yaml, unless --out says otherwise. */
static rf_status find_run_folder(const arguments *args, rf_path *out)
{
    if (flag_value(args, "--out"))
        return rf_path_format(out, "%s", flag_value(args, "--out"));
    const char *slash = strrchr(args->operand, '/'), *name = slash ? slash + 1 : args->operand;
    const char *dot = strrchr(name + strspn(name, "."), '.');
    return rf_path_format(out, "runs/%.*s", (int)(dot ? (size_t)(dot - name) : strlen(name)), name);
}

static rf_status load(const arguments *args, rf_config *config)
{
    rf_path folder;
    RF_TRY(load_config(args, config));
    RF_TRY(find_run_folder(args, &folder));
    return rf_continuation_read(folder.text, config);
}

/* ---- The result ---- */

static void print_result(const json_t *summary, rf_outcome outcome, const char *folder)
{
    static const char *const verbs[] = {
        [RF_RUN_UNFINISHED] = "Saved and stopped",
        [RF_RUN_FINISHED] = "Finished",
        [RF_RUN_WAS_FINISHED] = "Already finished",
    };
    printf("%s at step %.0f", verbs[outcome], rf_json_number_at(summary, "global_step"));
    json_t *scores = json_object_get(summary, "metrics");
    const char *separator = ": ";
    for (void *at = json_object_iter(scores); at; at = json_object_iter_next(scores, at)) {
        if (json_is_number(json_object_iter_value(at))) {
            fputs(separator, stdout);
            rf_write_plain_text(stdout, json_object_iter_key(at));
            printf(" %#.4g", json_number_value(json_object_iter_value(at)));
            separator = ", ";
        }
    }
    fputs("\nResults are in ", stdout);
    rf_write_plain_text(stdout, folder);
    if (outcome == RF_RUN_UNFINISHED)
        fputs("; run the same command to go on", stdout);
    if (outcome == RF_RUN_WAS_FINISHED)
        fputs("; to train further, raise train.epochs or train.steps", stdout);
    fputc('\n', stdout);
}

/* From summary.json, so that it is the same whichever launch finished the run. */
static rf_status report(const arguments *args, rf_outcome outcome, const char *folder)
{
    json_t *summary = NULL;
    rf_status status = rf_run_folder_read_summary(folder, &summary);
    if (status == RF_OK && flag_value(args, "--json"))
        status = rf_json_print(stdout, json_incref(summary), RF_JSON_INDENTED);
    else if (status == RF_OK)
        print_result(summary, outcome, folder);
    fflush(stdout); /* mpirun may end this rank as soon as another has exited */
    json_decref(summary);
    return status;
}

/* ---- One worker ---- */

static int work(const arguments *args, const rf_config *config, rf_cluster *cluster,
                double launched_at)
{
    rf_path folder;
    abort_on_failure(cluster, find_run_folder(args, &folder), EXIT_BAD_INPUT);
    rf_trainer trainer;
    abort_on_failure(cluster, rf_trainer_open(config, cluster, folder.text, launched_at, &trainer),
                     EXIT_BAD_INPUT);
    abort_on_failure(cluster, rf_trainer_run(&trainer), EXIT_FAILURE);
    if (rf_cluster_rank(cluster) == 0)
        abort_on_failure(cluster, report(args, trainer.state.outcome, folder.text), EXIT_FAILURE);
    int exit_status = trainer.state.outcome == RF_RUN_UNFINISHED ? EXIT_STOPPED : EXIT_SUCCESS;
    rf_trainer_close(&trainer);
    return exit_status;
}

/* Runs before the libraries' constructors, which take far longer than loading them. */
static void catch_signals_early(int argc, char **argv, char **environment)
{
    (void)environment;
    if (argc > 1 && strcmp(argv[1], train_command.name) == 0)
        rf_stop_catch_signals();
}
__attribute__((used, section(".preinit_array"))) static void (*const early)(int, char **, char **) =
    catch_signals_early;

static int run_train(const arguments *args)
{
    signal(SIGPIPE, SIG_IGN); /* a closed pipe or a limit on files is an error, not the end */
    signal(SIGXFSZ, SIG_IGN);
    rf_stop_catch_signals(); /* again, after any library's constructor */
    return run_on_ranks(args, &(rank_program){ .load = load, .work = work, .resumes = true });
}

static const flag train_flags[] = {
    { "--out", "DIR", .summary = "the run folder (default: runs/NAME for NAME.yaml)" },
    { "--restarts", "N", .summary = "times to start again after losing a rank or a link" },
    { 0 },
};

const flag mode_flags[] = {
    { "--mode", "sync|async|ssp", "how the workers' updates are applied", .key = "train.mode" },
    { "--wire-dtype", "float32|bfloat16", "how weights and gradients travel (default: float32)",
      .key = "train.wire_dtype" },
    { "--precision", "float32|tf32|bfloat16", "of matrix products (default: float32)",
      .key = "train.precision" },
    { 0 },
};

const command train_command = {
    .name = "train",
    .operand = "CONFIG",
    .summary = "Train a model, or resume from the checkpoints in its run folder",
    .run = run_train,
    .flags = { train_flags, mode_flags, set_flags, cluster_flags, logging_flags, json_flags },
    .starts_ranks = true,
};
