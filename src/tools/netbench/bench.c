#include "tools/netbench/bench.h"

#include <math.h>

#include "tools/netbench/links.h"
#include "tools/netbench/p2p.h"

#define SECOND_CHANCES 2 /* for a link that seems slow, since a moment's noise can do that too */

/* ---- Pairs of ranks ---- */

static rf_status allocate(rf_bench *b, const rf_carrier *carrier)
{
    size_t bytes = rf_p2p_memory_bytes(RF_SMALLEST_SIZE);
    for (size_t i = 0; i < b->sizes.count; i++)
        bytes = RF_MAX(bytes, rf_p2p_memory_bytes(b->sizes.at[i]));
    RF_TRY(rf_carrier_check_room(carrier, bytes));
    b->memory = rf_alloc_buffer(bytes);
    return b->memory ? RF_OK : RF_ERR_MEMORY;
}

static rf_status measure(const rf_bench *b, const rf_carrier *carrier, const rf_bench_row *row,
                         rf_p2p_test test, size_t size, rf_p2p_result *out)
{
    return rf_p2p_measure(
        carrier, &(rf_p2p_request){ test, row->from, row->to, size, b->effort, b->memory }, out);
}

static rf_status run_p2p(const rf_bench *b, const rf_carrier *carrier, rf_trial *trial)
{
    for (size_t i = 0; i < b->sizes.count; i++) {
        rf_bench_row row = { .size = b->sizes.at[i], .to = carrier->size - 1 };
        rf_p2p_result ping_pong, one_way, both_ways;
        RF_TRY(measure(b, carrier, &row, RF_PING_PONG, row.size, &ping_pong));
        RF_TRY(measure(b, carrier, &row, RF_ONE_WAY, row.size, &one_way));
        RF_TRY(measure(b, carrier, &row, RF_BOTH_WAYS, row.size, &both_ways));
        row.latency = ping_pong.latency;
        row.bytes_per_s = one_way.bytes_per_s;
        row.both_ways_bytes_per_s = both_ways.bytes_per_s;
        if (!RF_PUSH(trial->rows, row))
            return RF_ERR_MEMORY;
    }
    return RF_OK;
}

/* Keeps the better of the old figures and the new. */
static rf_status measure_link(const rf_bench *b, const rf_carrier *carrier, rf_bench_row *row)
{
    rf_p2p_result ping_pong, one_way;
    RF_TRY(measure(b, carrier, row, RF_PING_PONG, RF_SMALLEST_SIZE, &ping_pong));
    RF_TRY(measure(b, carrier, row, RF_ONE_WAY, row->size, &one_way));
    if (!row->latency.samples || ping_pong.latency.median < row->latency.median)
        row->latency = ping_pong.latency;
    row->bytes_per_s = RF_MAX(row->bytes_per_s, one_way.bytes_per_s);
    return RF_OK;
}

/* One link at a time, so that a slow result is that link's own. */
static rf_status run_all_pairs(const rf_bench *b, const rf_carrier *carrier, rf_trial *trial)
{
    for (int from = 0; from < carrier->size; from++) {
        for (int to = 0; to < carrier->size; to++) {
            rf_bench_row row = { .size = b->sizes.at[0], .from = from, .to = to };
            if (from != to && !RF_PUSH(trial->rows, row))
                return RF_ERR_MEMORY;
        }
    }
    for (int round = 0; round <= SECOND_CHANCES; round++) {
        for (size_t i = 0; i < trial->rows.count; i++)
            if (round == 0 || trial->rows.at[i].is_slow)
                RF_TRY(measure_link(b, carrier, &trial->rows.at[i]));
        RF_TRY(rf_links_judge(&b->machines, trial));
    }
    return RF_OK;
}

/* ---- Steps ---- */

static rf_status run_script(rf_bench *b, const rf_carrier *carrier, const rf_script *script,
                            rf_bench_row row, rf_trial *trial)
{
    rf_traffic_result result;
    row.ranks = rf_pool_alloc(&b->pool, (size_t)carrier->size, sizeof *row.ranks);
    if (!row.ranks)
        return RF_ERR_MEMORY;
    RF_TRY(rf_traffic_measure(carrier, script, b->effort, &result, row.ranks));
    row.latency = result.step;
    row.steps_per_s = result.steps_per_s;
    row.bytes_per_step = result.bytes_per_step;
    row.bytes_per_s = result.steps_per_s * (double)result.bytes_per_step;
    return RF_PUSH(trial->rows, row) ? RF_OK : RF_ERR_MEMORY;
}

static rf_status run_pushpull(rf_bench *b, const rf_carrier *carrier, rf_trial *trial)
{
    rf_status status = RF_OK;
    for (size_t i = 0; status == RF_OK && i < 2 * b->sizes.count; i++) {
        rf_bench_row row = { b->sizes.at[i % b->sizes.count], .is_sparse = i >= b->sizes.count };
        rf_script script;
        status = rf_script_of_pushpull(carrier->engine->roles, row.size,
                                       row.is_sparse ? b->row_bytes : 0, &script);
        if (status == RF_OK)
            status = run_script(b, carrier, &script, row, trial);
        free(script.moves.at);
    }
    return status;
}

/* ---- Thresholds ---- */

static rf_status add_miss(rf_bench *b, const char *miss)
{
    return miss && RF_PUSH(b->misses, miss) ? RF_OK : RF_ERR_MEMORY;
}

/* The best figures of these rows must meet them. */
static rf_status check_rows(rf_bench *b, const char *subject, const rf_bench_row *rows,
                            size_t count)
{
    double gbps = 0, latency_us = INFINITY;
    for (size_t i = 0; i < count; i++) {
        gbps = fmax(gbps, rf_gbps(rows[i].bytes_per_s));
        latency_us = fmin(latency_us, rf_microseconds(rows[i].latency.median));
    }
    if (gbps < b->min_gbps)
        RF_TRY(add_miss(b, rf_pool_format(&b->pool, "%s: %.4g Gb/s is below --min-gbps %g", subject,
                                          gbps, b->min_gbps)));
    if (b->max_latency_us > 0 && latency_us > b->max_latency_us)
        RF_TRY(add_miss(b, rf_pool_format(&b->pool, "%s: %.2f us is above --max-latency-us %g",
                                          subject, latency_us, b->max_latency_us)));
    return RF_OK;
}

static rf_status check_thresholds(rf_bench *b, const rf_trial *trial)
{
    if (b->kind != RF_BENCH_ALL_PAIRS)
        return check_rows(b, trial->transport, trial->rows.at, trial->rows.count);
    for (const rf_bench_row *row = trial->rows.at; row < trial->rows.at + trial->rows.count;
         row++) {
        char subject[RF_MESSAGE_SIZE];
        snprintf(subject, sizeof subject, "%s, from %s to %s", trial->transport,
                 rf_machines_name(&b->machines, row->from).text,
                 rf_machines_name(&b->machines, row->to).text);
        RF_TRY(check_rows(b, subject, row, 1));
    }
    return RF_OK;
}

/* ---- Trials ---- */

static rf_status run_kind(rf_bench *b, const rf_carrier *carrier, rf_trial *trial)
{
    if (!b->memory && (b->kind == RF_BENCH_P2P || b->kind == RF_BENCH_ALL_PAIRS))
        RF_TRY(allocate(b, carrier));
    switch (b->kind) {
    case RF_BENCH_P2P:
        return run_p2p(b, carrier, trial);
    case RF_BENCH_ALL_PAIRS:
        return run_all_pairs(b, carrier, trial);
    case RF_BENCH_PUSHPULL:
        return run_pushpull(b, carrier, trial);
    default:
        return run_script(b, carrier, &b->script, (rf_bench_row){ 0 }, trial);
    }
}

rf_status rf_bench_run(rf_bench *b, const rf_carrier *carrier, const char *transport)
{
    if (!RF_PUSH(b->trials, (rf_trial){ .transport = transport, .route = { RF_BASELINE_NAME } }))
        return RF_ERR_MEMORY;
    rf_trial *trial = &b->trials.at[b->trials.count - 1];
    if (transport)
        trial->route = rf_network_describe_route(carrier->engine->network, carrier->size - 1);
    RF_TRY(run_kind(b, carrier, trial));
    return transport ? check_thresholds(b, trial) : RF_OK;
}

void rf_bench_release(rf_bench *b)
{
    for (size_t i = 0; i < b->trials.count; i++)
        free(b->trials.at[i].rows.at);
    free(b->trials.at);
    free(b->absences.at);
    free(b->misses.at);
    free(b->sizes.at);
    free(b->memory);
    free(b->script.moves.at);
    free(b->machines.at);
    rf_pool_release(&b->pool);
}
