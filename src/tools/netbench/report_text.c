#include <math.h>
#include <string.h>

#include "plot/plot.h"
#include "tools/netbench/links.h"
#include "tools/netbench/report.h"

#define CELL 9 /* columns of a figure */
#define NAME_COLUMNS 14
#define LEAST_FOR_P99 100 /* with fewer samples, it would only repeat the maximum */

typedef struct {
    const char *name;
    double (*value)(const rf_bench_row *row); /* NaN for none */
    bool is_count;
} column;

static double least(const rf_bench_row *row)
{
    return rf_microseconds(row->latency.min);
}

static double median(const rf_bench_row *row)
{
    return rf_microseconds(row->latency.median);
}

static double p99(const rf_bench_row *row)
{
    return row->latency.samples < LEAST_FOR_P99 ? (double)NAN : rf_microseconds(row->latency.p99);
}

static double most(const rf_bench_row *row)
{
    return rf_microseconds(row->latency.max);
}

static double samples(const rf_bench_row *row)
{
    return (double)row->latency.samples;
}

static double gbps(const rf_bench_row *row)
{
    return rf_gbps(row->bytes_per_s);
}

static double both_ways(const rf_bench_row *row)
{
    return rf_gbps(row->both_ways_bytes_per_s);
}

static double steps(const rf_bench_row *row)
{
    return row->steps_per_s;
}

static double million_messages(const rf_bench_row *row)
{
    return row->bytes_per_s / (double)row->size / 1e6;
}

static double slowest_flow(const rf_bench_row *row)
{
    return rf_gbps(row->slowest_bytes_per_s);
}

static double mean(const rf_bench_row *row)
{
    return rf_microseconds(row->mean_seconds);
}

static double algbw(const rf_bench_row *row)
{
    return (double)row->size / row->mean_seconds / 1e9;
}

static double busbw(const rf_bench_row *row)
{
    return row->bytes_per_s / 1e9;
}

static const column latency_columns[] = {
    { "min", .value = least },
    { "median", .value = median },
    { "p99", .value = p99 },
    { "max", .value = most },
    { "samples", samples, .is_count = true },
    { 0 },
};
static const column bandwidth_columns[] = {
    { "one way", .value = gbps },
    { "both", .value = both_ways },
    { "Mmsg/s", .value = million_messages },
    { 0 },
};
static const column flow_columns[] = {
    { "total", .value = gbps },
    { "slowest", .value = slowest_flow },
    { "Mmsg/s", .value = million_messages },
    { 0 },
};
static const column sum_columns[] = {
    { "mean us", .value = mean },
    { "algbw", .value = algbw },
    { "busbw", .value = busbw },
    { "Gb/s", .value = gbps },
    { 0 },
};
static const column rate_columns[] = {
    { "steps/s", .value = steps },
    { "Gb/s", .value = gbps },
    { 0 },
};

/* With at least three digits that matter. */
static void write_figure(FILE *stream, double value)
{
    int decimals = value >= 1000 ? 0 : value >= 100 ? 1 : value >= 1 ? 2 : value >= 0.1 ? 3 : 4;
    fprintf(stream, " %*.*f", CELL - 1, decimals, value);
}

static void write_cell(FILE *stream, const column *c, const rf_bench_row *row)
{
    double value = c->value(row);
    if (isnan(value))
        fprintf(stream, "%*s", CELL, "-");
    else if (c->is_count)
        fprintf(stream, "%*.0f", CELL, value);
    else
        write_figure(stream, value);
}

static void write_link(FILE *stream, const rf_bench *b, const rf_bench_row *row)
{
    fprintf(stream, "%s to %s, %.4g Gb/s and %.2f us (median of %zu)\n",
            rf_machines_name(&b->machines, row->from).text,
            rf_machines_name(&b->machines, row->to).text, gbps(row), median(row),
            row->latency.samples);
}

/* ---- A row for each size, and the trials side by side ---- */

static void write_table(FILE *stream, const rf_bench *b, const char *title, const column *columns)
{
    const rf_trial *end = b->trials.at + b->trials.count;
    int n_columns = 0, stub = b->kind == RF_BENCH_PUSHPULL ? 17 : 10;
    while (columns[n_columns].name)
        n_columns++;
    fprintf(stream, "\n%s\n%*s", title, stub, "");
    for (const rf_trial *trial = b->trials.at; trial < end; trial++) {
        fprintf(stream, "   %s ", rf_trial_name(trial));
        for (int i = (int)strlen(rf_trial_name(trial)) + 3; i < n_columns * CELL; i++)
            fputc('-', stream);
    }
    fprintf(stream, "\n%*s", stub, b->kind == RF_BENCH_REPLAY ? "" : "Size");
    for (size_t i = 0; i < b->trials.count * (size_t)n_columns; i++)
        fprintf(stream, "%*s", CELL + (i % (size_t)n_columns == 0),
                columns[i % (size_t)n_columns].name);
    fputc('\n', stream);

    for (size_t i = 0; i < b->trials.at->rows.count; i++) {
        const rf_bench_row *row = &b->trials.at->rows.at[i];
        if (b->kind == RF_BENCH_PUSHPULL)
            fputs(row->is_sparse ? "sparse " : "dense  ", stream);
        fprintf(stream, "%10s", b->kind == RF_BENCH_REPLAY ? "" : rf_bytes_text(row->size).text);
        for (const rf_trial *trial = b->trials.at; trial < end; trial++) {
            fputc(' ', stream);
            for (const column *c = columns; c->name; c++)
                write_cell(stream, c, &trial->rows.at[i]);
        }
        fputc('\n', stream);
    }
}

static void write_rings(FILE *stream, const rf_bench *b)
{
    for (const rf_trial *trial = b->trials.at; trial < b->trials.at + b->trials.count; trial++) {
        if (trial->ring.count)
            fprintf(stream, "\n%s: further links for the thresholds, with messages of %s\n",
                    trial->transport, rf_bytes_text(trial->ring.at->size).text);
        for (size_t i = 0; i < trial->ring.count; i++)
            write_link(stream, b, &trial->ring.at[i]);
    }
}

static void write_slowest_flows(FILE *stream, const rf_bench *b)
{
    fputc('\n', stream);
    for (const rf_trial *trial = b->trials.at; trial < b->trials.at + b->trials.count; trial++) {
        const rf_bench_row *row = &trial->rows.at[trial->rows.count - 1];
        fprintf(stream, "Over %s, the slowest flow at %s is from %s to %s.\n", rf_trial_name(trial),
                rf_bytes_text(row->size).text, rf_machines_name(&b->machines, row->from).text,
                rf_machines_name(&b->machines, row->to).text);
    }
}

/* ---- All pairs ---- */

static void write_matrix(FILE *stream, const rf_bench *b, const rf_trial *trial,
                         double (*value)(const rf_bench_row *row))
{
    const rf_machines *machines = &b->machines;
    fprintf(stream, "%*s", NAME_COLUMNS + 5, "from \\ to");
    for (int to = 0; to < machines->count; to++)
        fprintf(stream, "%*d%s", CELL, to, to + 1 < machines->count ? " " : "\n");
    for (int from = 0; from < machines->count; from++) {
        rf_short_text host = rf_label(machines->at[from].host, false, NAME_COLUMNS);
        fprintf(stream, "%4d %-*s", from, NAME_COLUMNS, host.text);
        for (int to = 0; to < machines->count; to++) {
            const rf_bench_row *row = from == to ? NULL : rf_link(machines, trial, from, to);
            if (row)
                write_figure(stream, value(row));
            else
                fprintf(stream, "%*s", CELL, "-");
            if (row && (row->is_slow || row->is_uncertain))
                fputc(row->is_slow ? '*' : '?', stream);
            else if (to + 1 < machines->count)
                fputc(' ', stream);
        }
        fputc('\n', stream);
    }
}

static void write_verdict(FILE *stream, const rf_bench *b, const rf_trial *trial)
{
    const rf_machines *machines = &b->machines;
    size_t slow = 0, uncertain = 0;
    fputc('\n', stream);
    for (int rank = 0; rank < machines->count; rank++) {
        if (rf_links_blame_host(machines, trial, rank)) {
            fputs("Slow host: ", stream);
            rf_write_plain_text(stream, machines->at[rank].host);
            fputs(", whose links to most other hosts are slow\n", stream);
        }
    }
    for (const rf_bench_row *row = trial->rows.at; row < trial->rows.at + trial->rows.count;
         row++) {
        uncertain += row->is_uncertain;
        if (!row->is_slow)
            continue;
        fputs("Slow link: ", stream);
        write_link(stream, b, row);
        slow++;
    }
    if (uncertain)
        fprintf(stream,
                "No verdict on the %zu link%s marked ?, whose ranks had to wait for cores. Measure "
                "again on idle hosts.\n",
                uncertain, uncertain == 1 ? "" : "s");
    else if (!slow)
        fputs("No link is much slower than the others.\n", stream);
}

static void write_all_pairs(FILE *stream, const rf_bench *b)
{
    for (const rf_trial *trial = b->trials.at; trial < b->trials.at + b->trials.count; trial++) {
        fprintf(stream, "\n%s: bandwidth in Gb/s, with messages of %s\n", trial->transport,
                rf_bytes_text(b->sizes.at[0]).text);
        write_matrix(stream, b, trial, gbps);
        size_t fewest = SIZE_MAX;
        for (size_t i = 0; i < trial->rows.count; i++)
            fewest = RF_MIN(fewest, trial->rows.at[i].latency.samples);
        fprintf(stream, "\n%s: median latency in us, of at least %zu samples\n", trial->transport,
                fewest);
        write_matrix(stream, b, trial, median);
        write_verdict(stream, b, trial);
    }
}

/* ---- Replay ---- */

static void write_replay(FILE *stream, const rf_bench *b)
{
    int workers = b->config->workers;
    const rf_rank_bytes *ranks = b->trials.at->rows.at->ranks;
    fprintf(stream, "\n%4s  %-10s %11s %14s\n", "Rank", "Task", "Sent/step", "Received/step");
    for (int rank = 0; rank < b->machines.count; rank++) {
        char task[32];
        snprintf(task, sizeof task, rank < workers ? "worker %d" : "ps %d",
                 rank < workers ? rank : rank - workers);
        fprintf(stream, "%4d  %-10s %11s %14s\n", rank, task, rf_bytes_text(ranks[rank].sent).text,
                rf_bytes_text(ranks[rank].received).text);
    }
    fputc('\n', stream);
    for (const rf_trial *trial = b->trials.at; trial < b->trials.at + b->trials.count; trial++)
        fprintf(stream, "Over %s, the network allows %s%.0f examples/s.\n", trial->transport,
                b->script.is_upper_bound ? "at least " : "",
                trial->rows.at->steps_per_s * (double)b->script.examples);
    if (b->script.is_upper_bound)
        fputs(
            "Traffic depends on the ids. This was its upper bound, as `rankflow plan` gives it.\n",
            stream);
}

/* ---- All kinds ---- */

char *rf_bench_heading(const rf_bench *b)
{
    const rf_machines *machines = &b->machines;
    int hosts = rf_machines_count_hosts(machines), workers = b->config->workers;
    int servers = b->config->servers, length;
    const char *plural = hosts == 1 ? "" : "s";
    char *text = NULL;
    if (b->kind == RF_BENCH_P2P)
        length =
            asprintf(&text, "Point to point, from %s to %s", rf_machines_name(machines, 0).text,
                     rf_machines_name(machines, machines->count - 1).text);
    else if (b->kind == RF_BENCH_ALL_PAIRS)
        length =
            asprintf(&text, "All pairs of %d ranks on %d host%s", machines->count, hosts, plural);
    else if (b->kind == RF_BENCH_BISECTION)
        length = asprintf(&text, "Bisection: %d ranks on %d host%s, which all send at once",
                          machines->count, hosts, plural);
    else if (b->kind == RF_BENCH_INCAST)
        length = asprintf(&text, "Incast: %zu sender%s to %s", b->flows.count,
                          b->flows.count == 1 ? "" : "s", rf_machines_name(machines, 0).text);
    else if (b->kind == RF_BENCH_ALLREDUCE)
        length = asprintf(&text, "All-reduce of float32 among %d ranks on %d host%s",
                          machines->count, hosts, plural);
    else if (b->kind == RF_BENCH_PUSHPULL)
        length = asprintf(&text, "Push and pull: %d worker%s and %d %sserver%s on %d host%s",
                          workers, workers == 1 ? "" : "s", servers ? servers : workers,
                          servers ? "" : "colocated ", servers == 1 ? "" : "s", hosts, plural);
    else
        length = asprintf(&text, "The traffic of %s: %s, on %d host%s", b->config_path,
                          rf_config_layout_text(b->config).text, hosts, plural);
    return length < 0 ? NULL : text;
}

static void write_line(FILE *stream, const char *name, const char *between, const char *text)
{
    fprintf(stream, "%s%s", name, between);
    rf_write_plain_text(stream, text);
    fputc('\n', stream);
}

rf_status rf_bench_write_text(FILE *stream, const rf_bench *b)
{
    char *heading = rf_bench_heading(b);
    if (!heading)
        return rf_error(RF_ERR_MEMORY, "out of memory");
    write_line(stream, "", "", heading);
    free(heading);
    for (const rf_trial *trial = b->trials.at; trial < b->trials.at + b->trials.count; trial++)
        if (strcmp(trial->route.text, rf_trial_name(trial)) != 0)
            write_line(stream, trial->transport, ": ", trial->route.text);
    for (size_t i = 0; i < b->absences.count; i++)
        write_line(stream, b->absences.at[i].transport,
                   " is not available: ", b->absences.at[i].reason);

    if (b->kind == RF_BENCH_P2P) {
        write_table(stream, b, "Latency in us (half a round trip)", latency_columns);
        write_table(stream, b,
                    "Bandwidth in Gb/s (both: the sum of both ways at once), and millions of "
                    "messages a second one way",
                    bandwidth_columns);
        write_rings(stream, b);
    } else if (rf_bench_has_flows(b)) {
        write_table(
            stream, b,
            "Gb/s of all flows and of the slowest, and millions of messages a second in all",
            flow_columns);
        write_slowest_flows(stream, b);
    } else if (b->kind == RF_BENCH_ALLREDUCE) {
        write_table(stream, b, "Time of a sum in us", latency_columns);
        write_table(stream, b, "Algorithm and bus bandwidth in GB/s, and the latter in Gb/s",
                    sum_columns);
    } else if (b->kind == RF_BENCH_ALL_PAIRS) {
        write_all_pairs(stream, b);
    } else {
        write_table(stream, b, "Time of a step in us", latency_columns);
        write_table(stream, b, "Steps of each worker, and the traffic among all ranks",
                    rate_columns);
    }
    if (b->kind == RF_BENCH_REPLAY)
        write_replay(stream, b);
    return RF_OK;
}
