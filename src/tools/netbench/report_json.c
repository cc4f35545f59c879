#include <math.h>

#include "tools/doctor/json.h"
#include "tools/netbench/links.h"
#include "tools/netbench/report.h"

static const char *const kind_names[] = {
    [RF_BENCH_P2P] = "p2p",
    [RF_BENCH_ALL_PAIRS] = "p2p",
    [RF_BENCH_PUSHPULL] = "pushpull",
    [RF_BENCH_REPLAY] = "replay",
};

static double or_null(double setting)
{
    return setting > 0 ? setting : NAN;
}

static void write_settings(FILE *stream, const rf_bench *b)
{
    const rf_config *config = b->config;
    fprintf(stream, "  \"settings\": {\"ranks\": %d", b->machines.count);
    rf_json_add_text(stream, "transport", config->transport);
    rf_json_add_number(stream, "iters", or_null((double)b->effort.iterations));
    rf_json_add_number(stream, "duration_s", b->effort.iterations ? NAN : b->effort.seconds);
    rf_json_add_number(stream, "min_gbps", or_null(b->min_gbps));
    rf_json_add_number(stream, "max_latency_us", or_null(b->max_latency_us));
    if (b->kind == RF_BENCH_P2P || b->kind == RF_BENCH_ALL_PAIRS)
        fprintf(stream, ", \"all_pairs\": %s", b->kind == RF_BENCH_P2P ? "false" : "true");
    else
        fprintf(stream, ", \"workers\": %d, \"ps\": %s", config->workers,
                rf_config_servers_json(config).text);
    if (b->kind == RF_BENCH_PUSHPULL)
        fprintf(stream, ", \"row_size\": %zu", b->row_bytes);
    if (b->kind == RF_BENCH_REPLAY) {
        rf_json_add_text(stream, "config", b->config_path);
        rf_json_add_text(stream, "mode", config->mode);
    }
    fputs(", \"sizes\": [", stream);
    for (size_t i = 0; i < b->sizes.count; i++)
        fprintf(stream, "%s%zu", i ? ", " : "", b->sizes.at[i]);
    fputs("]},\n", stream);
}

static void write_transports(FILE *stream, const rf_bench *b)
{
    fputs("  \"transports\": [", stream);
    for (size_t i = 0; i < b->trials.count; i++) {
        fprintf(stream, "%s\n    {\"name\": \"%s\", \"available\": true", i ? "," : "",
                rf_trial_name(&b->trials.at[i]));
        rf_json_add_text(stream, "route", b->trials.at[i].route.text);
        fputc('}', stream);
    }
    for (size_t i = 0; i < b->absences.count; i++) {
        fprintf(stream, ",\n    {\"name\": \"%s\", \"available\": false",
                b->absences.at[i].transport);
        rf_json_add_text(stream, "reason", b->absences.at[i].reason);
        fputc('}', stream);
    }
    fputs("\n  ],\n", stream);
}

static void add_steps(FILE *stream, const rf_bench *b, const rf_bench_row *row)
{
    rf_json_add_number(stream, "steps_per_s", row->steps_per_s);
    if (b->kind == RF_BENCH_REPLAY) {
        rf_json_add_number(stream, "examples_per_s", row->steps_per_s * (double)b->script.examples);
        fprintf(stream, ", \"traffic_is_upper_bound\": %s",
                b->script.is_upper_bound ? "true" : "false");
    }
    fprintf(stream, ", \"bytes_per_step\": %zu, \"ranks\": [", row->bytes_per_step);
    for (int rank = 0; rank < b->machines.count; rank++)
        fprintf(stream, "%s{\"rank\": %d, \"bytes_sent\": %zu, \"bytes_received\": %zu}",
                rank ? ", " : "", rank, row->ranks[rank].sent, row->ranks[rank].received);
    fputc(']', stream);
}

static void write_row(FILE *stream, const rf_bench *b, const rf_trial *trial,
                      const rf_bench_row *row)
{
    fprintf(stream, "\n    {\"transport\": \"%s\"", rf_trial_name(trial));
    if (b->kind == RF_BENCH_PUSHPULL)
        rf_json_add_text(stream, "pattern", row->is_sparse ? "sparse" : "dense");
    else if (b->kind != RF_BENCH_REPLAY)
        fprintf(stream, ", \"from\": %d, \"to\": %d", row->from, row->to);
    if (b->kind != RF_BENCH_REPLAY)
        fprintf(stream, ", \"size\": %zu", row->size);
    rf_json_add_number(stream, "bytes_per_s", row->bytes_per_s);
    if (b->kind == RF_BENCH_P2P)
        rf_json_add_number(stream, "both_ways_bytes_per_s", row->both_ways_bytes_per_s);
    rf_json_add_number(stream, "latency_us", rf_microseconds(row->latency.median));
    rf_json_add_number(stream, "latency_min_us", rf_microseconds(row->latency.min));
    rf_json_add_number(stream, "latency_p99_us", rf_microseconds(row->latency.p99));
    rf_json_add_number(stream, "latency_max_us", rf_microseconds(row->latency.max));
    fprintf(stream, ", \"samples\": %zu", row->latency.samples);
    if (b->kind == RF_BENCH_ALL_PAIRS)
        fprintf(stream, ", \"slow\": %s", row->is_slow ? "true" : "false");
    if (row->ranks)
        add_steps(stream, b, row);
    fputc('}', stream);
}

static void write_culprits(FILE *stream, const rf_bench *b)
{
    const rf_machines *machines = &b->machines;
    const rf_trial *end = b->trials.at + b->trials.count;
    const char *separator = "";
    fputs("  \"slow_links\": [", stream);
    for (const rf_trial *trial = b->trials.at; trial < end; trial++) {
        for (size_t i = 0; i < trial->rows.count; i++) {
            const rf_bench_row *row = &trial->rows.at[i];
            if (!row->is_slow)
                continue;
            fprintf(stream, "%s{\"transport\": \"%s\", \"from\": %d, \"to\": %d", separator,
                    trial->transport, row->from, row->to);
            rf_json_add_text(stream, "from_host", machines->at[row->from].host);
            rf_json_add_text(stream, "to_host", machines->at[row->to].host);
            fputc('}', stream);
            separator = ",\n    ";
        }
    }
    separator = "";
    fputs("],\n  \"slow_hosts\": [", stream);
    for (const rf_trial *trial = b->trials.at; trial < end; trial++) {
        for (int rank = 0; rank < machines->count; rank++) {
            if (!rf_links_blame_host(machines, trial, rank))
                continue;
            fprintf(stream, "%s{\"transport\": \"%s\"", separator, trial->transport);
            rf_json_add_text(stream, "host", machines->at[rank].host);
            fputc('}', stream);
            separator = ",\n    ";
        }
    }
    fputs("],\n", stream);
}

void rf_bench_write_json(FILE *stream, const rf_bench *b)
{
    fprintf(stream, "{\n  \"benchmark\": \"%s\",\n", kind_names[b->kind]);
    write_settings(stream, b);
    fputs("  \"machines\": ", stream);
    rf_machines_write_json(stream, &b->machines);
    fputs(",\n", stream);
    write_transports(stream, b);
    fputs("  \"results\": [", stream);
    for (size_t t = 0; t < b->trials.count; t++) {
        for (size_t i = 0; i < b->trials.at[t].rows.count; i++) {
            fputs(t || i ? "," : "", stream);
            write_row(stream, b, &b->trials.at[t], &b->trials.at[t].rows.at[i]);
        }
    }
    fputs("\n  ],\n", stream);
    if (b->kind == RF_BENCH_ALL_PAIRS)
        write_culprits(stream, b);
    fputs("  \"missed\": [", stream);
    for (size_t i = 0; i < b->misses.count; i++) {
        fputs(i ? ",\n    " : "", stream);
        rf_write_json_string(stream, b->misses.at[i]);
    }
    fprintf(stream, "],\n  \"passed\": %s\n}\n", b->misses.count ? "false" : "true");
}
