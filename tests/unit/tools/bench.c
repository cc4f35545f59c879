/* The benchmarks' arithmetic and verdicts, on figures that are made up so the answers are known. */
#include <ctype.h>

#include "support/test.h"
#include "tools/netbench/links.h"
#include "tools/netbench/payload.h"

#define MAX_RANKS 6

START_TEST(percentiles_are_samples)
{
    double samples[200];
    for (int i = 0; i < LENGTH(samples); i++)
        samples[i] = 1 + i * 37 % 200; /* 1 to 200, shuffled */
    rf_latency latency = rf_latency_of(samples, LENGTH(samples));
    ck_assert(latency.min == 1 && latency.median == 100);
    ck_assert(latency.p99 == 198 && latency.max == 200);
    latency = rf_latency_of((double[]){ 7 }, 1);
    ck_assert(latency.min == 7 && latency.median == 7 && latency.p99 == 7 && latency.max == 7);
}
END_TEST

START_TEST(a_measurement_lasts_about_its_duration)
{
    static const double each[] = { 1e-6, 1e-3, 0.9, 1e-12 };
    rf_batches batches = { { .seconds = 1 }, .least = 3 };
    for (size_t count; (count = rf_batches_next(&batches));) {
        batches.done += count;
        batches.seconds += (double)count * each[_i];
    }
    ck_assert(batches.seconds >= 1 || batches.done == RF_MAX_ITERATIONS);
    ck_assert(batches.seconds <= 1 + 3 * each[_i] && batches.done <= RF_MAX_ITERATIONS);
}
END_TEST

START_TEST(any_wrong_byte_is_found)
{
    char data[32];
    const rf_channel channel = { .spec = { .data = data, .capacity = (size_t)_i } };
    rf_payload_fill(data, (size_t)_i, 5);
    ASSERT_OK(rf_payload_check(&channel, 0, 5));
    ASSERT_FAILS(rf_payload_check(&channel, 0, 6), RF_ERR_NETWORK, "damaged");
    for (int i = 0; i < _i; i++) {
        char kept = data[i], place[32];
        data[i] = 0;
        snprintf(place, sizeof place, "at byte %d", i);
        ASSERT_FAILS(rf_payload_check(&channel, 0, 5), RF_ERR_NETWORK, place);
        data[i] = kept;
    }
}
END_TEST

/* A letter for each rank's host, and then for each row of the matrix: '.' is a healthy link, '~' a
 * little worse, 'b' has a third of the bandwidth and 'l' ten times the latency. A capital
 * has those figures too, but its ranks had cores for only a twentieth of the time. */
static const struct {
    const char *hosts, *links, *blamed;
} fabrics[] = {
    { "abc", "-.~ ~-. ..-", "" },
    { "abc", "-.. .-b ..-", "" },
    { "abc", "-l. l-. ..-", "" },
    { "abc", "-b. b-b .b-", "b" },
    { "abcd", "-..b .-.b ..-b ...-", "d" },
    { "aabb", "-... .-.. ..-. ...-", "" }, /* within a host all is ten times as fast */
    { "aabbcc", "-....b .-.... ..-..b ...-.. ....-. .....-", "c" },
    { "abcd", "-LB. L-.L B.-. .L.-", "" },
};

START_TEST(slow_links_and_hosts_are_named)
{
    static rf_machine all[MAX_RANKS];
    const char *hosts = fabrics[_i].hosts;
    const rf_machines machines = { all, (int)strlen(hosts) };
    rf_trial trial = { 0 };
    for (int from = 0; from < machines.count; from++) {
        all[from].first_on_host = (int)(strchr(hosts, hosts[from]) - hosts);
        for (int to = 0; to < machines.count; to++) {
            char link = fabrics[_i].links[from * (machines.count + 1) + to];
            double pace = (hosts[from] == hosts[to] ? 10 : 1) * (link == '~' ? 0.7 : 1);
            rf_bench_row row = { .from = from, .to = to };
            row.bytes_per_s = 3e9 * pace / (tolower(link) == 'b' ? 3 : 1);
            row.latency.median = 5e-6 / pace * (tolower(link) == 'l' ? 10 : 1);
            row.latency_stalled = row.bandwidth_stalled = isupper(link) ? 0.95 : 0.1;
            ck_assert(from == to || RF_PUSH(trial.rows, row));
        }
    }
    ASSERT_OK(rf_links_judge(&machines, &trial));
    for (int from = 0; from < machines.count; from++) {
        bool is_blamed = all[from].first_on_host == from && strchr(fabrics[_i].blamed, hosts[from]);
        ck_assert_int_eq(rf_links_blame_host(&machines, &trial, from), is_blamed);
        for (int to = 0; to < machines.count; to++) {
            char link = fabrics[_i].links[from * (machines.count + 1) + to];
            ck_assert(from == to || rf_link(&machines, &trial, from, to)->is_slow ==
                                        (link == 'b' || link == 'l'));
            ck_assert(from == to || rf_link(&machines, &trial, from, to)->is_uncertain ==
                                        (link == 'B' || link == 'L'));
        }
    }
    free(trial.rows.at);
}
END_TEST

/* A letter for each rank's host, and whom each rank sends to. */
static const struct {
    const char *hosts, *bisection, *incast;
} patterns[] = {
    { "abab", "1032", "-0-0" }, /* as mpirun deals ranks out to hosts in turn */
    { "aabb", "2301", "--00" },
    { "abcde", "23401", "-0000" },
    { "aaa", "120", "-00" },
};

static void assert_flows(rf_flows flows, const char *expected)
{
    char got[MAX_RANKS + 1] = "";
    memset(got, '-', strlen(expected));
    for (size_t i = 0; i < flows.count; i++)
        got[flows.at[i].from] = (char)('0' + flows.at[i].to);
    ck_assert_str_eq(got, expected);
    free(flows.at);
}

START_TEST(flows_go_between_hosts)
{
    static rf_machine all[MAX_RANKS];
    const char *hosts = patterns[_i].hosts;
    const rf_machines machines = { all, (int)strlen(hosts) };
    for (int rank = 0; rank < machines.count; rank++)
        all[rank].first_on_host = (int)(strchr(hosts, hosts[rank]) - hosts);
    rf_flows bisection = { 0 }, incast = { 0 };
    ASSERT_OK(rf_flows_of_bisection(&machines, &bisection));
    ASSERT_OK(rf_flows_of_incast(&machines, &incast));
    assert_flows(bisection, patterns[_i].bisection);
    assert_flows(incast, patterns[_i].incast);
}
END_TEST

void test_cases(TCase *cases)
{
    tcase_add_test(cases, percentiles_are_samples);
    tcase_add_loop_test(cases, a_measurement_lasts_about_its_duration, 0, 4);
    tcase_add_loop_test(cases, any_wrong_byte_is_found, 1, 26);
    tcase_add_loop_test(cases, slow_links_and_hosts_are_named, 0, LENGTH(fabrics));
    tcase_add_loop_test(cases, flows_go_between_hosts, 0, LENGTH(patterns));
}
