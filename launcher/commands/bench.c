/* rankflow bench. */
#include <string.h>

#include "base/spelling.h"
#include "flag_values.h"
#include "ranks.h"
#include "tools/netbench/program.h"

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

static rf_status load(const arguments *args, void *context, rf_config *config)
{
    rf_bench *b = &((rf_bench_request *)context)->bench;
    *config = (rf_config){ 0 };
    RF_TRY(read_settings(args, b));
    arguments of_job = *args;
    of_job.operand = b->config_path;
    return b->config_path ? load_config(&of_job, config)
                          : load_config_with(read_cluster, args, config);
}

static int run_bench(const arguments *args)
{
    rf_bench_request request = { .names_transport = flag_value(args, "--transport"),
                                 .json = flag_value(args, "--json"),
                                 .plot = flag_value(args, "--output") };
    int exit_status = run_on_ranks(args, load, rf_bench_program(&request));
    rf_bench_release(&request.bench);
    return exit_status;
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
