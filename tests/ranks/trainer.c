/* Trains job.yaml with callbacks, for tests/cli/train/test_callbacks.py. Each worker writes what
 * its own saw to events-RANK.jsonl. Set by the environment:
 *
 *   SERVERS   how many ranks are servers; by default they are colocated
 *   SETTING   KEY=VALUE
 *   ODD       another, for the last worker
 *   STOP      "EVENT STEP": the last worker finishes the run at that event, from that step on
 *   SUSPEND   the same, for an interruption
 *   FAIL      the same, for a callback that fails
 *   PACE      seconds that the clock skips in each step, for one rank
 *   REFUSAL   part of the message with which the workers fail to create their trainers
 *   NUMBERS   a locale with a decimal comma, which the program sets */
#include <inttypes.h>
#include <locale.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

#include "support/test.h"

static rf_cluster *cluster;

static atomic_long skipped_seconds;

int clock_gettime(clockid_t clock_id, struct timespec *tp)
{
    int result = (int)syscall(SYS_clock_gettime, clock_id, tp);
    if (clock_id == CLOCK_MONOTONIC)
        tp->tv_sec += skipped_seconds;
    return result;
}

static bool is_last_worker(void)
{
    return rf_cluster_rank(cluster) == rf_cluster_workers(cluster) - 1;
}

static bool is_due(const char *variable, const char *event, const rf_trainer *trainer)
{
    const char *when = getenv(variable);
    size_t length = strlen(event);
    return when && is_last_worker() && strncmp(when, event, length) == 0 &&
           rf_trainer_step(trainer) >= strtoll(when + length, NULL, 10);
}

static rf_status record(const char *event, rf_trainer *trainer, FILE *file)
{
    static const char *const names[] = { "loss", "accuracy", "val_loss", "val_accuracy" };
    bool has_comma = getenv("NUMBERS");
    char half[8];
    snprintf(half, sizeof half, "%.1f", 0.5);
    ck_assert_str_eq(half, has_comma ? "0,5" : "0.5");
    fprintf(file, "{\"event\": \"%s\", \"step\": %" PRId64 ", \"epoch\": %" PRId64, event,
            rf_trainer_step(trainer), rf_trainer_epoch(trainer));
    for (int i = 0; !has_comma && i < LENGTH(names); i++) {
        double value;
        if (rf_trainer_metric(trainer, names[i], &value) == RF_OK && value >= 0)
            fprintf(file, ", \"%s\": %.17g", names[i], value);
    }
    fprintf(file, ", \"finished\": %d}\n", rf_trainer_is_finished(trainer));
    const char *pace = getenv("PACE");
    if (pace && strcmp(event, "step") == 0)
        skipped_seconds += strtol(pace, NULL, 10);
    if (is_due("STOP", event, trainer))
        rf_trainer_stop(trainer);
    if (is_due("SUSPEND", event, trainer))
        rf_cluster_request_stop(cluster);
    return is_due("FAIL", event, trainer) ? rf_error(RF_ERR_END, "enough") : RF_OK;
}

#define CALLBACK(event)                                          \
    static rf_status on_##event(rf_trainer *trainer, void *file) \
    {                                                            \
        return record(#event, trainer, file);                    \
    }
CALLBACK(begin)
CALLBACK(step)
CALLBACK(epoch)
CALLBACK(end)

static void work(FILE *events)
{
    const char *setting = getenv("SETTING"), *bad[] = { "train.epochs", "train.epoch=1" };
    rf_trainer *trainer = NULL;
    ASSERT_FAILS(rf_trainer_create(cluster, "absent.yaml", "runs/job", NULL, &trainer), RF_ERR_IO,
                 "absent.yaml");
    for (int i = 0; i < LENGTH(bad); i++)
        ASSERT_FAILS(
            rf_trainer_create(cluster, "job.yaml", "runs/job",
                              RF_OPTIONS(rf_trainer_options, .settings = &bad[i], .n_settings = 1),
                              &trainer),
            RF_ERR_ARGUMENT, i ? "\"epochs\"" : "KEY=VALUE");
    if (getenv("ODD") && is_last_worker())
        setting = getenv("ODD");
    rf_status created = rf_trainer_create(
        cluster, "job.yaml", "runs/job",
        RF_OPTIONS(rf_trainer_options, .settings = &setting, .n_settings = setting != NULL),
        &trainer);
    if (getenv("REFUSAL")) {
        ASSERT_FAILS(created, is_last_worker() ? RF_ERR_STATE : RF_ERR_ABORTED,
                     is_last_worker() ? getenv("REFUSAL") : "another worker");
        return;
    }
    ASSERT_OK(created);
    const rf_callbacks *callbacks =
        RF_OPTIONS(rf_callbacks, .on_begin = on_begin, .on_step = on_step, .on_epoch = on_epoch,
                   .on_end = on_end, .context = events);
    ASSERT_OK(rf_trainer_add_callbacks(trainer, callbacks));
    if (getenv("FAIL"))
        ASSERT_FAILS(rf_trainer_run(trainer), RF_ERR_END, "enough");
    else
        ASSERT_OK(rf_trainer_run(trainer));

    double value;
    ASSERT_FAILS(rf_trainer_metric(trainer, "fame", &value), RF_ERR_NOT_FOUND, "only loss");
    ASSERT_FAILS(rf_trainer_run(trainer), RF_ERR_STATE, "once");
    ASSERT_FAILS(rf_trainer_add_callbacks(trainer, callbacks), RF_ERR_STATE, "before");
    rf_trainer_destroy(trainer);
    ck_assert(uselocale((locale_t)0) == LC_GLOBAL_LOCALE);
}

START_TEST(the_workers_train_with_callbacks)
{
    const char *servers = getenv("SERVERS"), *numbers = getenv("NUMBERS");
    if (numbers)
        ck_assert_ptr_nonnull(setlocale(LC_NUMERIC, numbers));
    ASSERT_OK(rf_cluster_open(
        RF_OPTIONS(rf_cluster_options, .servers = servers ? (int)strtol(servers, NULL, 10) : 0),
        &cluster));
    if (rf_cluster_is_worker(cluster)) {
        char name[32];
        snprintf(name, sizeof name, "events-%d.jsonl", rf_cluster_rank(cluster));
        FILE *events = fopen(name, "w");
        ck_assert_ptr_nonnull(events);
        work(events);
        ck_assert_int_eq(fclose(events), 0);
    } else {
        rf_trainer *trainer = NULL;
        ASSERT_FAILS(rf_trainer_create(cluster, "job.yaml", "runs/job", NULL, &trainer),
                     RF_ERR_STATE, "is a server");
    }
    ASSERT_OK(rf_cluster_close(cluster));
}
END_TEST

void test_cases(TCase *cases)
{
    tcase_add_test(cases, the_workers_train_with_callbacks);
}
