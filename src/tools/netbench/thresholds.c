#include "tools/netbench/thresholds.h"

#include <math.h>

bool rf_bench_is_too_slow(const rf_bench *b, double bytes_per_s)
{
    return rf_gbps(bytes_per_s) < b->min_gbps;
}

bool rf_bench_is_too_late(const rf_bench *b, double seconds)
{
    return b->max_latency_us > 0 && rf_microseconds(seconds) > b->max_latency_us;
}

static rf_status add_miss(rf_bench *b, const char *miss)
{
    return miss && RF_PUSH(b->misses, miss) ? RF_OK : RF_ERR_MEMORY;
}

/* `link` is NULL for figures of all ranks together. */
static rf_status check(rf_bench *b, const rf_trial *trial, const rf_flow *link, double bytes_per_s,
                       double seconds)
{
    char subject[RF_MESSAGE_SIZE];
    if (link)
        snprintf(subject, sizeof subject, "%s, from %s to %s", trial->transport,
                 rf_machines_name(&b->machines, link->from).text,
                 rf_machines_name(&b->machines, link->to).text);
    else
        snprintf(subject, sizeof subject, "%s", trial->transport);
    if (rf_bench_is_too_slow(b, bytes_per_s))
        RF_TRY(add_miss(b, rf_pool_format(&b->pool, "%s: %.4g Gb/s is below --min-gbps %g", subject,
                                          rf_gbps(bytes_per_s), b->min_gbps)));
    if (rf_bench_is_too_late(b, seconds))
        RF_TRY(add_miss(b, rf_pool_format(&b->pool, "%s: %.2f us is above --max-latency-us %g",
                                          subject, rf_microseconds(seconds), b->max_latency_us)));
    return RF_OK;
}

static rf_status check_links(rf_bench *b, const rf_trial *trial, const rf_bench_row *rows,
                             size_t count)
{
    for (size_t i = 0; i < count; i++)
        RF_TRY(check(b, trial, &(rf_flow){ rows[i].from, rows[i].to }, rows[i].bytes_per_s,
                     rows[i].latency.median));
    return RF_OK;
}

/* Each at its best size. */
static rf_status check_flows(rf_bench *b, const rf_trial *trial)
{
    for (size_t flow = 0; flow < b->flows.count; flow++) {
        double best = 0;
        for (size_t i = 0; i < trial->rows.count; i++)
            best = fmax(best, trial->rows.at[i].flow_bytes_per_s[flow]);
        RF_TRY(check(b, trial, &b->flows.at[flow], best, 0));
    }
    return RF_OK;
}

rf_status rf_bench_check_thresholds(rf_bench *b, const rf_trial *trial)
{
    if (b->kind == RF_BENCH_ALL_PAIRS)
        return check_links(b, trial, trial->rows.at, trial->rows.count);
    if (b->kind == RF_BENCH_BISECTION)
        return check_flows(b, trial);
    double fastest = 0, soonest = INFINITY;
    for (size_t i = 0; i < trial->rows.count; i++) {
        fastest = fmax(fastest, trial->rows.at[i].bytes_per_s);
        soonest = fmin(soonest, trial->rows.at[i].latency.median);
    }
    const rf_flow swept = { 0, b->machines.count - 1 };
    RF_TRY(check(b, trial, b->kind == RF_BENCH_P2P ? &swept : NULL, fastest, soonest));
    return check_links(b, trial, trial->ring.at, trial->ring.count);
}
