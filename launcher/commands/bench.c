/* rankflow bench: the settings, and one trial over each transport in turn. */
#include <string.h>

#include "base/spelling.h"
#include "flag_values.h"
#include "ranks.h"
#include "tools/doctor/connectivity.h"
#include "tools/netbench/p2p.h"
#include "tools/netbench/report.h"
#include "train/config/cluster.h"
#include "transport/mpi/startup.h"

#define MEBIBYTE ((size_t)1 << 20)
#define DEFAULT_ROW_BYTES 256

typedef struct {
    const char *name;
    const char *refused_flags;
    size_t first_size, last_size, size_factor;
    double seconds; /* for one measurement */
} kind;

static const kind kinds[] = {
    [RF_BENCH_P2P] = { "p2p", "--row-size --set --mode", RF_SMALLEST_SIZE, 64 * MEBIBYTE, 2, 0.1 },
    [RF_BENCH_ALL_PAIRS] = { "p2p", "--row-size --set --mode", MEBIBYTE, MEBIBYTE, 2, 0.1 },
    [RF_BENCH_PUSHPULL] = { "pushpull", "--all-pairs --set --mode", 4096, 16 * MEBIBYTE, 4, 0.25 },
    [RF_BENCH_REPLAY] = { "replay", "--all-pairs --row-size --size", 1, 0, 2, 2 },
};

/* ---- The settings ---- */

static rf_status find_kind(const arguments *args, rf_bench_kind *out)
{
    size_t i = 0;
    while (i < RF_LENGTH(kinds) && strcmp(kinds[i].name, args->operand) != 0)
        i++;
    if (i == RF_LENGTH(kinds))
        return rf_error(RF_ERR_ARGUMENT,
                        "there is no benchmark \"%s\", only p2p, pushpull and replay",
                        args->operand);
    *out = i == RF_BENCH_P2P && flag_value(args, "--all-pairs") ? RF_BENCH_ALL_PAIRS
                                                                : (rf_bench_kind)i;
    for (size_t f = 0; f < args->flags.count; f++)
        if (rf_word_in(args->flags.at[f].flag->name, kinds[i].refused_flags))
            return rf_error(RF_ERR_ARGUMENT, "bench %s does not take %s", args->operand,
                            args->flags.at[f].flag->name);
    if (i == RF_BENCH_REPLAY && args->operands.count < 2)
        return rf_error(RF_ERR_ARGUMENT, "bench replay needs a CONFIG");
    if (i != RF_BENCH_REPLAY && args->operands.count > 1)
        return rf_error(RF_ERR_ARGUMENT, "bench %s takes only flags, but got \"%s\"", args->operand,
                        args->operands.at[1]);
    return RF_OK;
}

static rf_status add_size(rf_bench *b, size_t size)
{
    size_t at = 0;
    while (at < b->sizes.count && b->sizes.at[at] < size)
        at++;
    if (at < b->sizes.count && b->sizes.at[at] == size)
        return RF_OK;
    if (!RF_PUSH(b->sizes, size))
        return RF_ERR_MEMORY;
    memmove(&b->sizes.at[at + 1], &b->sizes.at[at], (b->sizes.count - 1 - at) * sizeof size);
    b->sizes.at[at] = size;
    return RF_OK;
}

static rf_status read_sizes(const arguments *args, rf_bench *b)
{
    const kind *k = &kinds[b->kind];
    word_list given = flag_values(args, "--size");
    for (size_t i = 0, size = 0; i < given.count; i++) {
        RF_TRY(flag_parse_bytes("--size", given.at[i], 1, RF_P2P_MAX_SIZE, &size));
        RF_TRY(add_size(b, size));
    }
    for (size_t size = k->first_size; !given.count && size <= k->last_size; size *= k->size_factor)
        RF_TRY(add_size(b, size));
    if (b->kind == RF_BENCH_ALL_PAIRS && b->sizes.count > 1)
        return rf_error(RF_ERR_ARGUMENT, "--all-pairs takes one --size");
    const char *row = flag_value(args, "--row-size");
    b->row_bytes = DEFAULT_ROW_BYTES;
    return row ? flag_parse_bytes("--row-size", row, 1, MEBIBYTE, &b->row_bytes) : RF_OK;
}

/* Release the bench even after a failure. */
static rf_status read_settings(const arguments *args, rf_bench *b)
{
    *b = (rf_bench){ 0 };
    RF_TRY(find_kind(args, &b->kind));
    b->config_path = b->kind == RF_BENCH_REPLAY ? args->operands.at[1] : NULL;
    b->effort.seconds = kinds[b->kind].seconds;
    if (flag_value(args, "--iters") && flag_value(args, "--duration"))
        return rf_error(RF_ERR_ARGUMENT, "give either --iters or --duration");
    RF_TRY(flag_count(args, "--iters", 1, RF_MAX_ITERATIONS, &b->effort.iterations));
    RF_TRY(flag_number(args, "--duration", 1e-3, 86400, &b->effort.seconds));
    RF_TRY(flag_number(args, "--min-gbps", 0, 1e12, &b->min_gbps));
    RF_TRY(flag_number(args, "--max-latency-us", 1e-9, 1e12, &b->max_latency_us));
    return read_sizes(args, b);
}

/* Two ranks for p2p, and two workers and a server for pushpull, unless the flags say otherwise. */
static rf_status read_cluster(const char *operand, const rf_override *given, size_t n_given,
                              rf_config *config)
{
    rf_override *all = rf_alloc(n_given + 2, sizeof *all);
    if (!all)
        return RF_ERR_MEMORY;
    bool has_servers = strcmp(operand, kinds[RF_BENCH_PUSHPULL].name) == 0;
    all[0] = (rf_override){ "bench", "cluster.workers", "2" };
    all[1] = (rf_override){ "bench", "cluster.ps", has_servers ? "1" : "colocated" };
    memcpy(all + 2, given, n_given * sizeof *all);
    rf_status status = rf_config_of_cluster(all, n_given + 2, config);
    free(all);
    return status;
}

static rf_status load(const arguments *args, rf_config *config)
{
    *config = (rf_config){ 0 };
    rf_bench b;
    rf_status status = read_settings(args, &b);
    arguments of_job = *args;
    of_job.operand = b.config_path;
    if (status == RF_OK)
        status = b.config_path ? load_config(&of_job, config)
                               : load_config_with(read_cluster, args, config);
    rf_bench_release(&b);
    return status;
}

/* ---- On every rank ---- */

/* For each trial anew, since the plan depends on the transport. */
static void prepare_replay(rf_bench *b, const rf_carrier *carrier)
{
    free(b->script.moves.at);
    const rf_target target = rf_engine_target(carrier->engine);
    if (carrier->rank == 0) /* servers need not see the data */
        abort_on_failure(carrier->cluster, rf_script_of_job(b->config, &target, &b->script),
                         EXIT_BAD_INPUT);
    abort_on_failure(carrier->cluster, rf_traffic_share(carrier, &b->script), EXIT_FAILURE);
}

/* Returns only the failure of a transport that cannot be had, which all ranks share. */
static rf_status run_trial(rf_bench *b, int rank, const char *transport)
{
    rf_cluster_options options = rf_config_cluster_options(b->config);
    options.transport = transport;
    rf_carrier carrier;
    rf_status status = rf_carrier_open(&options, &carrier);
    if (status == RF_ERR_UNSUPPORTED)
        return status;
    abort_on_failure(NULL, status, EXIT_FAILURE);
    if (b->kind == RF_BENCH_REPLAY)
        prepare_replay(b, &carrier);
    if (rank == 0)
        rf_report("measuring over %s", transport ? transport : RF_BASELINE_NAME);
    abort_on_failure(carrier.cluster, rf_bench_run(b, &carrier, transport), EXIT_FAILURE);
    abort_on_failure(NULL, rf_carrier_close(&carrier), EXIT_FAILURE);
    return RF_OK;
}

static rf_status run_trials(const arguments *args, rf_bench *b, int rank)
{
    bool is_named = flag_value(args, "--transport") || strcmp(b->config->transport, "auto") != 0;
    if (is_named)
        RF_TRY(run_trial(b, rank, b->config->transport));
    for (const char *const *name = rf_transport_names; !is_named && *name; name++) {
        if (run_trial(b, rank, *name) == RF_OK)
            continue;
        rf_absence absence = { *name, rf_pool_format(&b->pool, "%s", rf_error_message()) };
        bool kept = absence.reason && RF_PUSH(b->absences, absence);
        abort_on_failure(NULL, kept ? RF_OK : RF_ERR_MEMORY, EXIT_FAILURE);
    }
    if (!b->trials.count)
        return RF_ERR_UNSUPPORTED;
    return b->kind == RF_BENCH_P2P ? run_trial(b, rank, NULL) : RF_OK;
}

static int report(const arguments *args, const rf_bench *b, const char *plot)
{
    rf_status status = RF_OK;
    if (flag_value(args, "--json"))
        status = rf_json_print(stdout, rf_bench_json(b), RF_JSON_INDENTED);
    else
        status = rf_bench_write_text(stdout, b);
    fflush(stdout); /* mpirun may end this rank as soon as another has exited */
    if (status == RF_OK && plot)
        status = rf_bench_write_svg(b, plot);
    if (status != RF_OK)
        rf_report("%s", rf_error_message());
    for (size_t i = 0; i < b->misses.count; i++)
        rf_report("%s", b->misses.at[i]);
    return status != RF_OK || b->misses.count ? EXIT_FAILURE : EXIT_SUCCESS;
}

static int measure(const arguments *args, const rf_config *config, int rank)
{
    const char *plot = NULL; /* which only rank 0 need be able to write */
    if (rf_mpi_agree(
            rank == 0 ? flag_svg_path(args, "--output", &(rf_protected){ .config = config }, &plot)
                      : RF_OK) != RF_OK)
        return refuse();
    rf_bench b;
    abort_on_failure(NULL, read_settings(args, &b), EXIT_FAILURE);
    b.config = config;
    rf_machine own;
    rf_machine_survey(&own);
    abort_on_failure(NULL, rf_machines_gather(&own, config->timeout, &b.machines), EXIT_FAILURE);

    int exit_status = EXIT_SUCCESS;
    if (run_trials(args, &b, rank) != RF_OK)
        exit_status = refuse();
    else if (rank == 0)
        exit_status = report(args, &b, plot);
    rf_bench_release(&b);
    return exit_status;
}

static int run_everywhere(const arguments *args, const rf_config *config)
{
    if (config->workers + config->servers < 2) {
        (void)rf_error(RF_ERR_ARGUMENT, "bench needs at least 2 ranks, since one alone sends "
                                        "nothing; raise --workers or --ps, or name more hosts");
        return refuse();
    }
    int rank = 0, size = 0;
    abort_on_failure(NULL, rf_mpi_start(&rank, &size), EXIT_FAILURE);
    int exit_status = measure(args, config, rank);
    rf_mpi_finish();
    return exit_status;
}

static void check_links(const arguments *args, double timeout)
{
    (void)args;
    rf_machines hosts;
    rf_dead_links links;
    abort_on_failure(NULL, rf_probe_mpi_links(timeout, &hosts, &links), EXIT_FAILURE);
    char text[RF_MESSAGE_SIZE];
    if (rf_dead_links_take(&links, &hosts, text, NULL))
        abort_on_failure(
            NULL,
            rf_error(RF_ERR_STATE, "over MPI, %s; `rankflow doctor` lists every dead link", text),
            EXIT_FAILURE);
    free(hosts.at);
}

static int run_bench(const arguments *args)
{
    return run_on_ranks(args, &(rank_program){ .load = load,
                                               .run_everywhere = run_everywhere,
                                               .check_links = check_links,
                                               .one_rank_per_host = true });
}

static const flag bench_flags[] = {
    { "--size", "BYTES", .summary = "such as 4096, 64K or 1M; may be repeated (default: a range)" },
    { "--iters", "N", .summary = "messages or steps in each measurement" },
    { "--duration", "SECONDS", .summary = "or else, the time of each measurement" },
    { "--all-pairs", .summary = "p2p: measure every link, and name the slow ones" },
    { "--row-size", "BYTES", .summary = "pushpull: of a sparse row (default: 256)" },
    { "--min-gbps", "RATE", .summary = "exit with 1 if the bandwidth is lower" },
    { "--max-latency-us", "TIME", .summary = "exit with 1 if the median latency is higher" },
    { "--output", "FILE.svg", .summary = "also plot the results" },
    { 0 },
};

const command bench_command = {
    .name = "bench",
    .operand = "KIND",
    .summary = "Measure the network: p2p, pushpull, or replay CONFIG",
    .run = run_bench,
    .flags = { bench_flags, mode_flags, set_flags, cluster_flags, json_flags },
    .more_operands = 1,
    .starts_ranks = true,
};
