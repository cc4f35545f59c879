#include "tools/netbench/bench.h"

#include <string.h>

#include "tools/netbench/allreduce.h"
#include "tools/netbench/links.h"
#include "tools/netbench/p2p.h"
#include "tools/netbench/thresholds.h"

#define MOST_TRIES 3 /* of a link that seems slow, since a moment's noise can do that too */
#define DEFAULT_ROW_BYTES 256
#define MEBIBYTE ((size_t)1 << 20)

/* ---- Settings ---- */

const rf_bench_traits rf_bench_kinds[] = {
    [RF_BENCH_P2P] = { "p2p", RF_SMALLEST_SIZE, 64 * MEBIBYTE, 2, 0.1, true },
    [RF_BENCH_ALL_PAIRS] = { "p2p", MEBIBYTE, MEBIBYTE, 2, 0.1, false },
    [RF_BENCH_BISECTION] = { "bisection", 4, 4 * MEBIBYTE, 4, 0.25, true },
    [RF_BENCH_INCAST] = { "incast", 4, 4 * MEBIBYTE, 4, 0.25, true },
    [RF_BENCH_ALLREDUCE] = { "allreduce", 4, 64 * MEBIBYTE, 4, 0.25, true },
    [RF_BENCH_PUSHPULL] = { "pushpull", 4096, 16 * MEBIBYTE, 4, 0.25, false },
    [RF_BENCH_REPLAY] = { "replay", 1, 0, 2, 2, false },
};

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

rf_status rf_bench_open(const rf_bench_request *request, const rf_config *config, rf_bench *out)
{
    const rf_bench_traits *k = &rf_bench_kinds[request->kind];
    *out = (rf_bench){
        .kind = request->kind,
        .config = config,
        .config_path = request->config_path,
        .row_bytes = request->row_bytes ? request->row_bytes : DEFAULT_ROW_BYTES,
        .effort = { request->iterations, request->seconds > 0 ? request->seconds : k->seconds },
        .min_gbps = request->min_gbps,
        .max_latency_us = request->max_latency_us,
    };
    for (size_t i = 0; i < request->n_sizes; i++)
        RF_TRY(add_size(out, request->sizes[i]));
    for (size_t size = k->first_size; !request->n_sizes && size <= k->last_size;
         size *= k->size_factor)
        RF_TRY(add_size(out, size));
    return RF_OK;
}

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
static rf_status measure_link(const rf_bench *b, const rf_carrier *carrier, size_t ping_size,
                              rf_bench_row *row)
{
    rf_p2p_result ping_pong, one_way;
    RF_TRY(measure(b, carrier, row, RF_PING_PONG, ping_size, &ping_pong));
    RF_TRY(measure(b, carrier, row, RF_ONE_WAY, row->size, &one_way));
    if (!row->tries || ping_pong.latency.median < row->latency.median) {
        row->latency = ping_pong.latency;
        row->latency_stalled = ping_pong.stalled;
    }
    if (one_way.bytes_per_s > row->bytes_per_s) {
        row->bytes_per_s = one_way.bytes_per_s;
        row->bandwidth_stalled = one_way.stalled;
    }
    row->tries++;
    return RF_OK;
}

/* The sweep went from rank 0 to the last. With a link from each other rank to the one before it,
 * every rank both sends and receives. They get the sizes at which the sweep did best. */
static rf_status run_ring(const rf_bench *b, const rf_carrier *carrier, rf_trial *trial)
{
    const rf_bench_row *fastest = trial->rows.at, *soonest = fastest;
    for (const rf_bench_row *row = fastest; row < trial->rows.at + trial->rows.count; row++) {
        fastest = row->bytes_per_s > fastest->bytes_per_s ? row : fastest;
        soonest = row->latency.median < soonest->latency.median ? row : soonest;
    }
    for (int from = 1; from < carrier->size; from++) {
        rf_bench_row row = { .size = fastest->size, .from = from, .to = from - 1 };
        do
            RF_TRY(measure_link(b, carrier, soonest->size, &row));
        while (row.tries < MOST_TRIES && (rf_bench_is_too_slow(b, row.bytes_per_s) ||
                                          rf_bench_is_too_late(b, row.latency.median)));
        if (!RF_PUSH(trial->ring, row))
            return RF_ERR_MEMORY;
    }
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
    /* Better figures raise the standard, which may make further links seem slow. */
    for (bool has_measured = true; has_measured;) {
        has_measured = false;
        for (rf_bench_row *row = trial->rows.at; row < trial->rows.at + trial->rows.count; row++) {
            if (row->tries && (row->tries == MOST_TRIES || !(row->is_slow || row->is_uncertain)))
                continue;
            RF_TRY(measure_link(b, carrier, RF_SMALLEST_SIZE, row));
            has_measured = true;
        }
        RF_TRY(rf_links_judge(&b->machines, trial));
    }
    return RF_OK;
}

/* ---- All ranks at once ---- */

static rf_status run_flows(rf_bench *b, const rf_carrier *carrier, rf_trial *trial)
{
    if (!b->flows.count)
        RF_TRY(b->kind == RF_BENCH_INCAST ? rf_flows_of_incast(&b->machines, &b->flows)
                                          : rf_flows_of_bisection(&b->machines, &b->flows));
    for (size_t i = 0; i < b->sizes.count; i++) {
        double *rates = rf_pool_alloc(&b->pool, b->flows.count, sizeof *rates);
        if (!rates)
            return RF_ERR_MEMORY;
        rf_bench_row row = { .size = b->sizes.at[i], .flow_bytes_per_s = rates };
        RF_TRY(rf_flows_measure(carrier, &b->flows, row.size, b->effort, &row.bytes_per_s, rates));
        size_t slowest = 0;
        for (size_t flow = 1; flow < b->flows.count; flow++)
            slowest = rates[flow] < rates[slowest] ? flow : slowest;
        row.from = b->flows.at[slowest].from;
        row.to = b->flows.at[slowest].to;
        row.slowest_bytes_per_s = rates[slowest];
        if (!RF_PUSH(trial->rows, row))
            return RF_ERR_MEMORY;
    }
    return RF_OK;
}

static rf_status run_allreduce(const rf_bench *b, const rf_carrier *carrier, rf_trial *trial)
{
    for (size_t i = 0; i < b->sizes.count; i++) {
        rf_bench_row row = { .size = b->sizes.at[i] };
        rf_allreduce_result result;
        RF_TRY(rf_allreduce_measure(carrier, row.size, b->effort, &result));
        row.latency = result.time;
        row.mean_seconds = result.seconds;
        row.bytes_per_s = rf_bus_bandwidth((double)row.size / result.seconds, carrier->size);
        if (!RF_PUSH(trial->rows, row))
            return RF_ERR_MEMORY;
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
    case RF_BENCH_BISECTION:
    case RF_BENCH_INCAST:
        return run_flows(b, carrier, trial);
    case RF_BENCH_ALLREDUCE:
        return run_allreduce(b, carrier, trial);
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
    if (!transport || (b->min_gbps == 0 && b->max_latency_us == 0))
        return RF_OK;
    if (b->kind == RF_BENCH_P2P)
        RF_TRY(run_ring(b, carrier, trial));
    return rf_bench_check_thresholds(b, trial);
}

void rf_bench_release(rf_bench *b)
{
    for (size_t i = 0; i < b->trials.count; i++) {
        free(b->trials.at[i].rows.at);
        free(b->trials.at[i].ring.at);
    }
    free(b->trials.at);
    free(b->absences.at);
    free(b->misses.at);
    free(b->sizes.at);
    free(b->memory);
    free(b->flows.at);
    free(b->script.moves.at);
    free(b->machines.at);
    rf_pool_release(&b->pool);
}
