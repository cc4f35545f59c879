#include "tools/netbench/links.h"
#include "tools/netbench/report.h"
#include "train/config/json.h"

static const char *const kind_names[] = {
    [RF_BENCH_P2P] = "p2p",
    [RF_BENCH_ALL_PAIRS] = "p2p",
    [RF_BENCH_PUSHPULL] = "pushpull",
    [RF_BENCH_REPLAY] = "replay",
};

static json_t *positive_or_null(double setting)
{
    return setting > 0 ? rf_json_number(setting) : json_null();
}

static json_t *settings_json(const rf_bench *b)
{
    const rf_config *config = b->config;
    json_t *out = json_object(), *sizes = json_array();
    rf_json_set(&out, "ranks", json_integer(b->machines.count));
    rf_json_set(&out, "transport", rf_json_text(config->transport));
    rf_json_set(&out, "iters", positive_or_null((double)b->effort.iterations));
    rf_json_set(&out, "duration_s",
                b->effort.iterations ? json_null() : rf_json_number(b->effort.seconds));
    rf_json_set(&out, "min_gbps", positive_or_null(b->min_gbps));
    rf_json_set(&out, "max_latency_us", positive_or_null(b->max_latency_us));
    if (b->kind == RF_BENCH_P2P || b->kind == RF_BENCH_ALL_PAIRS)
        rf_json_set(&out, "all_pairs", json_boolean(b->kind == RF_BENCH_ALL_PAIRS));
    else
        rf_json_set_layout(&out, config->workers, config->servers);
    if (b->kind == RF_BENCH_PUSHPULL)
        rf_json_set(&out, "row_size", rf_json_size(b->row_bytes));
    if (b->kind == RF_BENCH_REPLAY) {
        rf_json_set(&out, "config", rf_json_text(b->config_path));
        rf_json_set(&out, "mode", rf_json_text(config->mode));
    }
    for (size_t i = 0; i < b->sizes.count; i++)
        rf_json_append(&sizes, rf_json_size(b->sizes.at[i]));
    rf_json_set(&out, "sizes", sizes);
    return out;
}

static json_t *transports_json(const rf_bench *b)
{
    json_t *out = json_array();
    for (size_t i = 0; i < b->trials.count; i++)
        rf_json_append(&out,
                       json_pack("{ss sb so}", "name", rf_trial_name(&b->trials.at[i]), "available",
                                 true, "route", rf_json_text(b->trials.at[i].route.text)));
    for (size_t i = 0; i < b->absences.count; i++)
        rf_json_append(&out,
                       json_pack("{ss sb so}", "name", b->absences.at[i].transport, "available",
                                 false, "reason", rf_json_text(b->absences.at[i].reason)));
    return out;
}

static void set_steps(json_t **out, const rf_bench *b, const rf_bench_row *row)
{
    rf_json_set(out, "steps_per_s", rf_json_number(row->steps_per_s));
    if (b->kind == RF_BENCH_REPLAY) {
        rf_json_set(out, "examples_per_s",
                    rf_json_number(row->steps_per_s * (double)b->script.examples));
        rf_json_set(out, "traffic_is_upper_bound", json_boolean(b->script.is_upper_bound));
    }
    rf_json_set(out, "bytes_per_step", rf_json_size(row->bytes_per_step));
    json_t *ranks = json_array();
    for (int rank = 0; rank < b->machines.count; rank++)
        rf_json_append(&ranks, json_pack("{si so so}", "rank", rank, "bytes_sent",
                                         rf_json_size(row->ranks[rank].sent), "bytes_received",
                                         rf_json_size(row->ranks[rank].received)));
    rf_json_set(out, "ranks", ranks);
}

static json_t *row_json(const rf_bench *b, const rf_trial *trial, const rf_bench_row *row)
{
    json_t *out = json_object();
    rf_json_set(&out, "transport", json_string(rf_trial_name(trial)));
    if (b->kind == RF_BENCH_PUSHPULL) {
        rf_json_set(&out, "pattern", json_string(row->is_sparse ? "sparse" : "dense"));
    } else if (b->kind != RF_BENCH_REPLAY) {
        rf_json_set(&out, "from", json_integer(row->from));
        rf_json_set(&out, "to", json_integer(row->to));
    }
    if (b->kind != RF_BENCH_REPLAY)
        rf_json_set(&out, "size", rf_json_size(row->size));
    rf_json_set(&out, "bytes_per_s", rf_json_number(row->bytes_per_s));
    if (b->kind == RF_BENCH_P2P)
        rf_json_set(&out, "both_ways_bytes_per_s", rf_json_number(row->both_ways_bytes_per_s));
    rf_json_set(&out, "latency_us", rf_json_number(rf_microseconds(row->latency.median)));
    rf_json_set(&out, "latency_min_us", rf_json_number(rf_microseconds(row->latency.min)));
    rf_json_set(&out, "latency_p99_us", rf_json_number(rf_microseconds(row->latency.p99)));
    rf_json_set(&out, "latency_max_us", rf_json_number(rf_microseconds(row->latency.max)));
    rf_json_set(&out, "samples", rf_json_size(row->latency.samples));
    if (b->kind == RF_BENCH_ALL_PAIRS)
        rf_json_set(&out, "slow", json_boolean(row->is_slow));
    if (row->ranks)
        set_steps(&out, b, row);
    return out;
}

static void set_culprits(json_t **out, const rf_bench *b)
{
    const rf_machines *machines = &b->machines;
    json_t *links = json_array(), *hosts = json_array();
    for (size_t t = 0; t < b->trials.count; t++) {
        const rf_trial *trial = &b->trials.at[t];
        for (size_t i = 0; i < trial->rows.count; i++) {
            const rf_bench_row *row = &trial->rows.at[i];
            if (row->is_slow)
                rf_json_append(&links,
                               json_pack("{ss si si so so}", "transport", trial->transport, "from",
                                         row->from, "to", row->to, "from_host",
                                         rf_json_text(machines->at[row->from].host), "to_host",
                                         rf_json_text(machines->at[row->to].host)));
        }
        for (int rank = 0; rank < machines->count; rank++)
            if (rf_links_blame_host(machines, trial, rank))
                rf_json_append(&hosts, json_pack("{ss so}", "transport", trial->transport, "host",
                                                 rf_json_text(machines->at[rank].host)));
    }
    rf_json_set(out, "slow_links", links);
    rf_json_set(out, "slow_hosts", hosts);
}

json_t *rf_bench_json(const rf_bench *b)
{
    json_t *out = json_object(), *results = json_array(), *missed = json_array();
    rf_json_set(&out, "benchmark", json_string(kind_names[b->kind]));
    rf_json_set(&out, "settings", settings_json(b));
    rf_json_set(&out, "machines", rf_machines_json(&b->machines));
    rf_json_set(&out, "transports", transports_json(b));
    for (size_t t = 0; t < b->trials.count; t++)
        for (size_t i = 0; i < b->trials.at[t].rows.count; i++)
            rf_json_append(&results, row_json(b, &b->trials.at[t], &b->trials.at[t].rows.at[i]));
    rf_json_set(&out, "results", results);
    if (b->kind == RF_BENCH_ALL_PAIRS)
        set_culprits(&out, b);
    for (size_t i = 0; i < b->misses.count; i++)
        rf_json_append(&missed, rf_json_text(b->misses.at[i]));
    rf_json_set(&out, "missed", missed);
    rf_json_set(&out, "passed", json_boolean(b->misses.count == 0));
    return out;
}
