#include "tools/netbench/links.h"
#include "tools/netbench/report.h"
#include "train/config/json.h"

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
    if (b->kind == RF_BENCH_PUSHPULL || b->kind == RF_BENCH_REPLAY)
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

static void set_latency(json_t **out, const rf_latency *latency)
{
    rf_json_set(out, "latency_us", rf_json_number(rf_microseconds(latency->median)));
    rf_json_set(out, "latency_min_us", rf_json_number(rf_microseconds(latency->min)));
    rf_json_set(out, "latency_p99_us", rf_json_number(rf_microseconds(latency->p99)));
    rf_json_set(out, "latency_max_us", rf_json_number(rf_microseconds(latency->max)));
    rf_json_set(out, "samples", rf_json_size(latency->samples));
}

static json_t *flows_json(const rf_bench *b, const rf_bench_row *row)
{
    json_t *out = json_array();
    for (size_t i = 0; i < b->flows.count; i++)
        rf_json_append(&out,
                       json_pack("{si si so}", "from", b->flows.at[i].from, "to", b->flows.at[i].to,
                                 "bytes_per_s", rf_json_number(row->flow_bytes_per_s[i])));
    return out;
}

static json_t *row_json(const rf_bench *b, const rf_trial *trial, const rf_bench_row *row)
{
    bool is_pair = b->kind == RF_BENCH_P2P || b->kind == RF_BENCH_ALL_PAIRS;
    json_t *out = json_object();
    rf_json_set(&out, "transport", json_string(rf_trial_name(trial)));
    if (b->kind == RF_BENCH_PUSHPULL)
        rf_json_set(&out, "pattern", json_string(row->is_sparse ? "sparse" : "dense"));
    if (is_pair) {
        rf_json_set(&out, "from", json_integer(row->from));
        rf_json_set(&out, "to", json_integer(row->to));
    }
    if (b->kind != RF_BENCH_REPLAY)
        rf_json_set(&out, "size", rf_json_size(row->size));
    rf_json_set(&out, "bytes_per_s", rf_json_number(row->bytes_per_s));
    if (is_pair || rf_bench_has_flows(b))
        rf_json_set(&out, "messages_per_s", rf_json_number(row->bytes_per_s / (double)row->size));
    if (row->both_ways_bytes_per_s > 0)
        rf_json_set(&out, "both_ways_bytes_per_s", rf_json_number(row->both_ways_bytes_per_s));
    if (row->latency.samples)
        set_latency(&out, &row->latency);
    if (b->kind == RF_BENCH_ALL_PAIRS) {
        rf_json_set(&out, "slow", json_boolean(row->is_slow));
        rf_json_set(&out, "uncertain", json_boolean(row->is_uncertain));
        rf_json_set(&out, "latency_stalled", rf_json_number(row->latency_stalled));
        rf_json_set(&out, "bandwidth_stalled", rf_json_number(row->bandwidth_stalled));
    }
    if (b->kind == RF_BENCH_ALLREDUCE) {
        rf_json_set(&out, "mean_us", rf_json_number(rf_microseconds(row->mean_seconds)));
        rf_json_set(&out, "algorithm_bytes_per_s",
                    rf_json_number((double)row->size / row->mean_seconds));
    }
    if (row->flow_bytes_per_s)
        rf_json_set(&out, "flows", flows_json(b, row));
    if (row->ranks)
        set_steps(&out, b, row);
    return out;
}

static json_t *ring_json(const rf_bench *b)
{
    json_t *out = json_array();
    for (size_t t = 0; t < b->trials.count; t++)
        for (size_t i = 0; i < b->trials.at[t].ring.count; i++)
            rf_json_append(&out, row_json(b, &b->trials.at[t], &b->trials.at[t].ring.at[i]));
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
    rf_json_set(&out, "benchmark", json_string(rf_bench_kinds[b->kind].name));
    rf_json_set(&out, "settings", settings_json(b));
    rf_json_set(&out, "machines", rf_machines_json(&b->machines));
    rf_json_set(&out, "transports", transports_json(b));
    for (size_t t = 0; t < b->trials.count; t++)
        for (size_t i = 0; i < b->trials.at[t].rows.count; i++)
            rf_json_append(&results, row_json(b, &b->trials.at[t], &b->trials.at[t].rows.at[i]));
    rf_json_set(&out, "results", results);
    if (b->kind == RF_BENCH_P2P)
        rf_json_set(&out, "ring", ring_json(b));
    if (b->kind == RF_BENCH_ALL_PAIRS)
        set_culprits(&out, b);
    for (size_t i = 0; i < b->misses.count; i++)
        rf_json_append(&missed, rf_json_text(b->misses.at[i]));
    rf_json_set(&out, "missed", missed);
    rf_json_set(&out, "passed", json_boolean(b->misses.count == 0));
    return out;
}
