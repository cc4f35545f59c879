#include "tools/netbench/links.h"

#define SLOW_FACTOR 2.0
#define LATENCY_SLACK 2e-6 /* seconds: what a few more switches, or another socket, may add */

/* The standard is the better quartile. With the median, a slow host among three would set it. */
#define STANDARD 0.25

const rf_bench_row *rf_link(const rf_machines *machines, const rf_trial *trial, int from, int to)
{
    return &trial->rows.at[from * (machines->count - 1) + to - (to > from)];
}

static void judge_class(const rf_machines *machines, rf_trial *trial, bool within_hosts,
                        double *speeds, double *latencies)
{
    rf_bench_row *end = trial->rows.at + trial->rows.count;
    size_t count = 0;
    for (const rf_bench_row *row = trial->rows.at; row < end; row++) {
        if (rf_machines_share_host(machines, row->from, row->to) == within_hosts) {
            speeds[count] = row->bytes_per_s;
            latencies[count++] = row->latency.median;
        }
    }
    if (!count)
        return;
    double least_speed = rf_quantile(speeds, count, 1 - STANDARD) / SLOW_FACTOR;
    double most_latency = rf_quantile(latencies, count, STANDARD) * SLOW_FACTOR + LATENCY_SLACK;
    for (rf_bench_row *row = trial->rows.at; row < end; row++) {
        if (rf_machines_share_host(machines, row->from, row->to) != within_hosts)
            continue;
        /* A link answers only for the time in which both its ranks had a core. */
        row->is_slow = row->bytes_per_s < least_speed * (1 - row->bandwidth_stalled) ||
                       row->latency.median * (1 - row->latency_stalled) > most_latency;
        row->is_uncertain =
            !row->is_slow && (row->bytes_per_s < least_speed || row->latency.median > most_latency);
    }
}

rf_status rf_links_judge(const rf_machines *machines, rf_trial *trial)
{
    double *values = rf_alloc(2 * trial->rows.count, sizeof *values);
    if (!values)
        return RF_ERR_MEMORY;
    judge_class(machines, trial, false, values, values + trial->rows.count);
    judge_class(machines, trial, true, values, values + trial->rows.count);
    free(values);
    return RF_OK;
}

static bool hosts_have_slow_link(const rf_machines *machines, const rf_trial *trial, int a, int b)
{
    for (int here = a; here < machines->count; here++) {
        if (!rf_machines_share_host(machines, a, here))
            continue;
        for (int there = b; there < machines->count; there++)
            if (rf_machines_share_host(machines, b, there) &&
                (rf_link(machines, trial, here, there)->is_slow ||
                 rf_link(machines, trial, there, here)->is_slow))
                return true;
    }
    return false;
}

bool rf_links_blame_host(const rf_machines *machines, const rf_trial *trial, int rank)
{
    if (machines->at[rank].first_on_host != rank)
        return false;
    int others = 0, slow = 0;
    for (int other = 0; other < machines->count; other++) {
        if (other != rank && machines->at[other].first_on_host == other) {
            others++;
            slow += hosts_have_slow_link(machines, trial, rank, other);
        }
    }
    return slow > 1 && 2 * slow > others;
}
