/* What the closing report advises. */
#include "train/report/time_report.h"

#include <string.h>

#include "support/test.h"

static rf_time_report spending(rf_time_use use, double share)
{
    rf_time_report report = { .slowest_step_s = 1, .typical_step_s = 1 };
    report.shares[RF_TIME_COMPUTE] = 1 - share;
    report.shares[use] = share;
    return report;
}

START_TEST(colocation_is_advised_only_to_runs_without_it)
{
    const rf_time_report report = spending(_i ? RF_TIME_SERVERS : RF_TIME_NETWORK, 0.5);
    ck_assert_ptr_nonnull(strstr(rf_time_report_advice(&report, false, false), "--ps colocated"));
    ck_assert_ptr_null(strstr(rf_time_report_advice(&report, false, true), "colocated"));
    ck_assert_ptr_nonnull(strstr(rf_time_report_advice(&report, true, true), "shared cores"));
}
END_TEST

START_TEST(a_straggler_is_told_from_workers_that_take_turns)
{
    rf_time_report report = spending(RF_TIME_WORKERS, 0.5);
    ck_assert_ptr_nonnull(strstr(rf_time_report_advice(&report, false, true), "take turns"));
    report.slowest_step_s = 2;
    ck_assert_ptr_nonnull(strstr(rf_time_report_advice(&report, true, true), "one worker"));
}
END_TEST

START_TEST(there_is_advice_only_if_something_dominates)
{
    rf_time_report report = spending(RF_TIME_INPUT, 0.2);
    ck_assert_ptr_nonnull(strstr(rf_time_report_advice(&report, false, true), "compute"));
    report.on_gpus = true;
    ck_assert_ptr_null(strstr(rf_time_report_advice(&report, false, true), "--threads"));
    report.shares[RF_TIME_SAVING] = 0.2;
    report.shares[RF_TIME_COMPUTE] = 0.6;
    ck_assert_ptr_null(rf_time_report_advice(&report, false, true));
}
END_TEST

void test_cases(TCase *cases)
{
    tcase_add_loop_test(cases, colocation_is_advised_only_to_runs_without_it, 0, 2);
    tcase_add_test(cases, a_straggler_is_told_from_workers_that_take_turns);
    tcase_add_test(cases, there_is_advice_only_if_something_dominates);
}
