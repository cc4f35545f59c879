#include "train/report/time_report.h"

#include "base/clock.h"
#include "base/trace.h"
#include "runtime/rank/engine.h"

#define LARGE_SHARE 0.25   /* of anything but compute, from which on it is worth advice */
#define COMPUTE_BOUND 0.75 /* likewise for compute */
#define STRAGGLER 1.25     /* times the typical step */

static const struct {
    const char *key, *words, *advice;
    const char *colocated_advice; /* where it differs */
} uses[] = {
    [RF_TIME_COMPUTE] = { "compute", "compute",
                          "compute dominates: with cores to spare, add --workers or --threads",
                          NULL },
    [RF_TIME_SERVERS] = { "servers", "servers",
                          "the servers' updates take long: add servers with --ps, try --ps "
                          "colocated, or raise train.batch_size",
                          "the updates take long: raise train.batch_size, or give them ranks of "
                          "their own with --ps N" },
    [RF_TIME_NETWORK] = { "network", "the network",
                          "transfers take long: raise train.batch_size, spread the load with --ps "
                          "colocated, and check the links with `rankflow bench p2p`",
                          "transfers take long: raise train.batch_size, and check the links with "
                          "`rankflow bench p2p`" },
    [RF_TIME_WORKERS] = { "other_workers", "other workers",
                          "the workers take turns at being late: raise train.batch_size, or try "
                          "--mode async",
                          NULL },
    [RF_TIME_INPUT] = { "input", "input",
                        "reading examples takes long: keep the data on a local disk, as .npy or "
                        "uncompressed .h5",
                        NULL },
    [RF_TIME_SAVING] = { "saving", "saving",
                         "saving takes long: raise checkpoint.every_steps, or put the run folder "
                         "on a faster disk",
                         NULL },
    [RF_TIME_LOGGING] = { "logging", "logging",
                          "logging takes long: raise train.log_every or logging.histogram_freq",
                          NULL },
    [RF_TIME_EVALUATION] = { .key = "evaluation" },
};

static const char straggler_advice[] =
    "one worker holds up the rest: check its host for other load, or try --mode async";
static const char gpu_advice[] =
    "compute dominates: with GPUs to spare, add --workers; or try a lower --precision";
static const char crowding_advice[] =
    "the ranks wait for each other's turn on shared cores: use fewer ranks, or more cores";

/* ---- One worker ---- */

void rf_stopwatch_start(rf_stopwatch *stopwatch)
{
    *stopwatch = (rf_stopwatch){ .began_at = rf_now() };
    *rf_thread_usage() = (rf_usage){ 0 };
}

rf_phase rf_phase_begin(void)
{
    return (rf_phase){ rf_now(), *rf_thread_usage() };
}

void rf_phase_end(const rf_phase *phase, rf_time_use use, rf_stopwatch *stopwatch)
{
    stopwatch->seconds[use] += rf_now() - phase->began_at;
    *rf_thread_usage() = phase->usage;
    rf_trace_add_own(RF_TRACE_PHASE, uses[use].key, phase->began_at);
}

typedef struct {
    double seconds[RF_TIME_USES], total, steps, bytes, bytes_between_hosts;
} worker_times;

static worker_times close_times(rf_stopwatch stopwatch)
{
    const rf_usage *usage = rf_thread_usage();
    double total = rf_now() - stopwatch.began_at - stopwatch.seconds[RF_TIME_EVALUATION],
           rest = total;
    stopwatch.seconds[RF_TIME_INPUT] += usage->input;
    stopwatch.seconds[RF_TIME_SERVERS] += usage->servers;
    stopwatch.seconds[RF_TIME_NETWORK] += usage->network;
    stopwatch.seconds[RF_TIME_WORKERS] += usage->workers;
    worker_times own = { .total = total,
                         .steps = (double)stopwatch.steps,
                         .bytes = (double)(usage->sent + usage->received),
                         .bytes_between_hosts = usage->between_hosts };
    for (int use = 0; use < RF_TIME_USES; use++) {
        own.seconds[use] = stopwatch.seconds[use];
        rest -= stopwatch.seconds[use];
    }
    own.seconds[RF_TIME_COMPUTE] = fmax(rest, 0);
    return own;
}

/* ---- All workers ---- */

/* The chief saves and logs for all, and the others see that as waiting for it. */
static void share_chiefs_work(worker_times *all, int workers)
{
    static const rf_time_use for_all[] = { RF_TIME_SAVING, RF_TIME_LOGGING };
    for (worker_times *a = all + 1; a < all + workers; a++) {
        for (size_t i = 0; i < RF_LENGTH(for_all); i++) {
            double moved = fmin(a->seconds[RF_TIME_WORKERS], all->seconds[for_all[i]]);
            a->seconds[RF_TIME_WORKERS] -= moved;
            a->seconds[for_all[i]] += moved;
        }
    }
}

static double step_seconds(const worker_times *a)
{
    const double *s = a->seconds;
    return (a->total - s[RF_TIME_WORKERS] - s[RF_TIME_SAVING] - s[RF_TIME_LOGGING]) /
           fmax(a->steps, 1);
}

static int by_step_seconds(const void *left, const void *right)
{
    double a = step_seconds(left), b = step_seconds(right);
    return (a > b) - (a < b);
}

/* Sorts them. */
static void find_slowest(worker_times *all, int workers, rf_time_report *report)
{
    for (int w = 1; w < workers; w++)
        if (step_seconds(&all[w]) > step_seconds(&all[report->slowest]))
            report->slowest = w;
    report->slowest_step_s = step_seconds(&all[report->slowest]);
    qsort(all, (size_t)workers, sizeof *all, by_step_seconds);
    report->typical_step_s = step_seconds(&all[RF_MAX(workers - 2, 0) / 2]);
}

const char *rf_time_report_advice(const rf_time_report *report, bool cores_are_shared,
                                  bool is_colocated)
{
    const double *shares = report->shares;
    rf_time_use largest = RF_TIME_INPUT;
    for (rf_time_use use = largest; use < RF_TIME_USES; use++)
        largest = shares[use] > shares[largest] ? use : largest;
    const char *for_compute = report->on_gpus ? gpu_advice : uses[RF_TIME_COMPUTE].advice;
    if (shares[largest] < LARGE_SHARE)
        return shares[RF_TIME_COMPUTE] >= COMPUTE_BOUND ? for_compute : NULL;
    if (largest == RF_TIME_WORKERS && report->slowest_step_s >= STRAGGLER * report->typical_step_s)
        return straggler_advice;
    if (largest >= RF_TIME_SERVERS && cores_are_shared)
        return crowding_advice;
    const char *special = is_colocated ? uses[largest].colocated_advice : NULL;
    return special ? special : uses[largest].advice;
}

static void list_workers(const worker_times *all, int workers)
{
    fprintf(stderr, "%6s %10s", "worker", "steps");
    for (int use = 0; use < RF_TIME_USES; use++)
        fprintf(stderr, " %13s", uses[use].key);
    for (int w = 0; w < workers; w++) {
        fprintf(stderr, "\n%6d %10.0f", w, all[w].steps);
        for (int use = 0; use < RF_TIME_USES; use++)
            fprintf(stderr, " %11.3f s", all[w].seconds[use]);
    }
    fputc('\n', stderr);
}

static void add_up(const worker_times *all, int workers, int64_t steps, rf_time_report *report)
{
    double total = 0;
    for (const worker_times *a = all; a < all + workers; a++) {
        for (int use = 0; use < RF_TIME_USES; use++) {
            report->shares[use] += a->seconds[use];
            total += a->seconds[use];
        }
        report->bytes_per_step += a->bytes / (double)steps;
        report->bytes_between_hosts += a->bytes_between_hosts / (double)steps;
    }
    for (int use = 0; use < RF_TIME_USES; use++)
        report->shares[use] /= total;
}

rf_status rf_time_report_gather(rf_collectives *team, rf_cluster *cluster,
                                const rf_stopwatch *stopwatch, int64_t steps, bool lists_workers,
                                rf_time_report *out)
{
    worker_times *all = rf_alloc((size_t)team->workers, sizeof *all);
    if (!all)
        return RF_ERR_MEMORY;
    all[team->worker] = close_times(*stopwatch);
    rf_status status = rf_collectives_gather(team, all, (size_t)team->workers * sizeof *all);
    *out = (rf_time_report){ .exists = status == RF_OK && steps > 0,
                             .on_gpus = rf_cluster_engine(cluster)->gpus.each > 0 };
    if (out->exists) {
        share_chiefs_work(all, team->workers);
        if (lists_workers)
            list_workers(all, team->workers);
        add_up(all, team->workers, steps, out);
        find_slowest(all, team->workers, out);
        out->advice = rf_time_report_advice(out, !rf_cluster_engine(cluster)->may_spin,
                                            rf_cluster_servers(cluster) == 0);
    }
    free(all);
    return status;
}

/* ---- Writing ---- */

void rf_time_report_show(const rf_time_report *report, const rf_cluster *cluster)
{
    const rf_peers *peers = rf_network_peers(rf_cluster_engine(cluster)->network);
    for (int use = 0; use < (peers->size > 1 ? RF_TIME_USES : RF_TIME_SERVERS); use++) {
        const char *before = use == RF_TIME_COMPUTE   ? "Where the time went:\n  "
                             : use == RF_TIME_SERVERS ? "\n  waiting for "
                                                      : ", ";
        fprintf(stderr, "%s%s %.0f%%", before, uses[use].words, 100 * report->shares[use]);
    }
    fputc('\n', stderr);
    if (peers->size > 1)
        fprintf(stderr, "  %s cross between ranks in each step\n",
                rf_bytes_text((size_t)report->bytes_per_step).text);
    if (report->bytes_between_hosts > 0)
        fprintf(stderr, "  %s cross between hosts\n",
                rf_bytes_text((size_t)report->bytes_between_hosts).text);
    if (rf_cluster_workers(cluster) > 1) {
        fputs("  the slowest is ", stderr);
        rf_write_plain_text(stderr, rf_peers_describe(peers, report->slowest).text);
        fprintf(stderr, ", with %.3g ms a step against %.3g ms\n", 1e3 * report->slowest_step_s,
                1e3 * report->typical_step_s);
    }
    if (report->advice)
        fprintf(stderr, "  %s\n", report->advice);
}

json_t *rf_time_report_json(const rf_time_report *report)
{
    json_t *out = json_object(), *shares = json_object();
    for (int use = 0; use < RF_TIME_USES; use++)
        rf_json_set(&shares, uses[use].key, rf_json_number(round(report->shares[use] * 1e4) / 1e4));
    rf_json_set(&out, "shares", shares);
    rf_json_set(&out, "bytes_per_step", rf_json_number(round(report->bytes_per_step)));
    rf_json_set(&out, "slowest_rank", json_integer(report->slowest));
    rf_json_set(&out, "slowest_step_s", rf_json_number(report->slowest_step_s));
    rf_json_set(&out, "typical_step_s", rf_json_number(report->typical_step_s));
    rf_json_set(&out, "advice", rf_json_text(report->advice));
    return out;
}
