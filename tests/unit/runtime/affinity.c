/* Which ranks get a core of their own. */
#include "runtime/rank/affinity.h"

#include "support/numbers.h"

static rf_peer all[5];
static const rf_peers peers = { .all = all };

/* `hosts` has a letter for each rank, and all may use the cores whose bits are set. */
static void lay_out(const char *hosts, int workers, unsigned cores)
{
    for (int rank = 0; hosts[rank]; rank++) {
        all[rank] =
            (rf_peer){ .host = { hosts[rank] },
                       .roles = { .workers = workers, .servers = (int)strlen(hosts) - workers } };
        for (size_t core = 0; cores >> core; core++)
            if (cores >> core & 1)
                CPU_SET(core, &all[rank].cpu.cores);
    }
}

START_TEST(workers_take_their_hosts_cores_in_turn_and_servers_float)
{
    lay_out("ababa", 4, 0x28);
    const int expected[] = { 3, 3, 5, 5, -1 };
    for (int rank = 0; rank < 5; rank++)
        ck_assert_int_eq(rf_core_of(&peers, rank), expected[rank]);
}
END_TEST

START_TEST(any_other_case_is_left_to_the_system)
{
    lay_out("aa", 2, 0x7); /* a core to spare */
    ck_assert_int_eq(rf_core_of(&peers, 1), -1);
    lay_out("aaa", 3, 0x3); /* too few */
    ck_assert_int_eq(rf_core_of(&peers, 1), -1);
    lay_out("aa", 2, 0x3);
    ck_assert_int_eq(rf_core_of(&peers, 0), 0);
    CPU_CLR(0, &all[1].cpu.cores); /* bound by the user */
    ck_assert_int_eq(rf_core_of(&peers, 0), -1);
}
END_TEST

void test_cases(TCase *cases)
{
    tcase_add_test(cases, workers_take_their_hosts_cores_in_turn_and_servers_float);
    tcase_add_test(cases, any_other_case_is_left_to_the_system);
}
