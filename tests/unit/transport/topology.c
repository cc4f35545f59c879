/* Where ranks go on hosts that are made up, and binding on this one. */
#include "transport/topology.h"

#include <limits.h>
#include <stdlib.h>
#include <sys/stat.h>

#include "base/threads.h"
#include "support/files.h"
#include "support/test.h"
#include "transport/doorbell.h"

/* As Linux numbers them, a core's second thread comes after all the first ones. */
#define TWO_SOCKETS "pack:2 [numa] core:4 pu:2(indexes=0,8,1,9,2,10,3,11,4,12,5,13,6,14,7,15)"
#define FOUR_NODES "pack:2 group:2 [numa] core:4 pu:1"

static rf_topology *topology;
static rf_peer all[32];
static int first_on_host[RF_LENGTH(all)];
static rf_peers peers = { .all = all, .hosts = first_on_host };

static cpu_set_t cores_in(unsigned mask)
{
    cpu_set_t cores;
    CPU_ZERO(&cores);
    for (size_t core = 0; core < 32; core++)
        if (mask >> core & 1)
            CPU_SET(core, &cores);
    return cores;
}

static unsigned mask_of(cpu_set_t cores)
{
    unsigned mask = 0;
    for (size_t core = 0; core < 32; core++)
        mask |= (unsigned)CPU_ISSET(core, &cores) << core;
    return mask;
}

static void close_topology(void)
{
    rf_topology_close(topology);
    topology = NULL;
}

static void imagine(const char *description)
{
    close_topology();
    setenv("HWLOC_SYNTHETIC", description, 1);
    ASSERT_OK(rf_topology_open(&topology));
    unsetenv("HWLOC_SYNTHETIC");
}

/* `hosts` has a letter for each rank, and all may use the cores of `mask`. */
static void lay_out(const char *hosts, int workers, unsigned mask)
{
    peers.size = (int)strlen(hosts);
    for (int rank = 0; rank < peers.size; rank++) {
        first_on_host[rank] = (int)(strchr(hosts, hosts[rank]) - hosts);
        all[rank] = (rf_peer){ .roles = { .workers = workers, .servers = peers.size - workers },
                               .cpu.cores = cores_in(mask) };
    }
}

static unsigned place(int rank, rf_grain grain, int threads)
{
    return mask_of(rf_topology_place(topology, &peers, rank, grain, threads));
}

#define ASSERT_PLACES(grain, threads, ...)                                \
    do {                                                                  \
        const unsigned places[] = { __VA_ARGS__ };                        \
        ck_assert_int_eq(peers.size, LENGTH(places));                     \
        for (int rank = 0; rank < LENGTH(places); rank++)                 \
            ck_assert_uint_eq(place(rank, grain, threads), places[rank]); \
    } while (0)

START_TEST(workers_get_whole_cores_of_one_socket_and_servers_get_sockets)
{
    imagine(TWO_SOCKETS);
    lay_out("aaaa", 4, 0xffff);
    ASSERT_PLACES(RF_BY_CORE, 1, 0x0303, 0x0c0c, 0x3030, 0xc0c0);
    lay_out("aaaaaa", 4, 0xffff);
    ASSERT_PLACES(RF_BY_NUMA_NODE, 1, 0x0f0f, 0x0f0f, 0xf0f0, 0xf0f0, 0x0f0f, 0xf0f0);
    lay_out("ababb", 4, 0xffff);
    ASSERT_PLACES(RF_BY_CORE, 1, 0x0f0f, 0x0f0f, 0xf0f0, 0xf0f0, 0xffff);
}
END_TEST

START_TEST(what_does_not_divide_evenly_gets_larger_parts)
{
    imagine(FOUR_NODES);
    lay_out("aaaaaa", 6, 0xffff);
    ASSERT_PLACES(RF_BY_CORE, 1, 0xff, 0xff, 0xff, 0xff00, 0xff00, 0xff00);
    lay_out("aaa", 3, 0xffff);
    ASSERT_PLACES(RF_BY_CORE, 1, 0xffff, 0xffff, 0xffff);
}
END_TEST

START_TEST(no_rank_gets_fewer_cores_than_it_has_threads)
{
    imagine(TWO_SOCKETS);
    lay_out("aaaa", 4, 0xffff);
    ck_assert_uint_eq(place(1, RF_BY_CORE, 4), 0x0c0c);
    ck_assert_uint_eq(place(1, RF_BY_CORE, 5), 0x0f0f);
    ck_assert_uint_eq(place(1, RF_BY_CORE, 9), 0xffff);
}
END_TEST

START_TEST(a_mask_that_all_share_is_divided_and_masks_that_differ_stay)
{
    imagine(FOUR_NODES);
    lay_out("aa", 2, 0x0c30);
    ASSERT_PLACES(RF_BY_NUMA_NODE, 1, 0x0030, 0x0c00);
    lay_out("aa", 2, 0x0c3f); /* the nodes' shares are unequal */
    ASSERT_PLACES(RF_BY_NUMA_NODE, 1, 0x0c3f, 0x0c3f);
    ck_assert(rf_shares_cores_with_its_role(&peers, 0));
    all[1].cpu.cores = cores_in(0xff00);
    ck_assert(!rf_shares_cores_with_its_role(&peers, 0));
    ASSERT_PLACES(RF_BY_CORE, 1, 0x0c3f, 0xff00);
    lay_out("aa", 2, 0x18001); /* with a core that hwloc does not know */
    ASSERT_PLACES(RF_BY_CORE, 1, 0x18001, 0x18001);
}
END_TEST

/* This is why any number of jobs can share a host. */
START_TEST(every_job_loads_all_of_its_cores_alike)
{
    imagine(_i ? FOUR_NODES : TWO_SOCKETS);
    const unsigned masks[] = { 0xffff, 0x0fff, 0x0f0f, 0x7777, 0x00fe, 0x8001 };
    for (const unsigned *mask = masks; mask < masks + RF_LENGTH(masks); mask++) {
        for (int workers = 1; workers <= 24; workers++) {
            lay_out(&"aaaaaaaaaaaaaaaaaaaaaaaa"[24 - workers], workers, *mask);
            double load[16] = { 0 };
            for (int rank = 0; rank < workers; rank++) {
                unsigned part = place(rank, RF_BY_CORE, 1);
                for (int core = 0; core < 16; core++)
                    load[core] += (part >> core & 1) / (double)__builtin_popcount(part);
            }
            double even = (double)workers / __builtin_popcount(*mask);
            for (int core = 0; core < 16; core++)
                ck_assert_double_eq_tol(load[core], (*mask >> core & 1) * even, 1e-9);
        }
    }
}
END_TEST

static int distance(unsigned cores, unsigned near)
{
    const cpu_set_t a = cores_in(cores), b = cores_in(near);
    return rf_topology_distance(topology, &a, &b);
}

START_TEST(a_device_on_the_same_socket_is_nearer_than_one_on_another)
{
    imagine(FOUR_NODES);
    ck_assert_int_eq(distance(0x0003, 0x000f), 0);
    ck_assert_int_eq(distance(0xffff, 0x000f), 0);
    ck_assert_int_eq(distance(0x0003, 0), 0);
    ck_assert_int_gt(distance(0x0003, 0x00f0), 0);
    ck_assert_int_gt(distance(0x0003, 0x0f00), distance(0x0003, 0x00f0));
    ck_assert_int_eq(distance(0x0003, 0x0f00), distance(0x0003, 0xf000));
}
END_TEST

START_TEST(a_devices_cores_are_read_from_sysfs)
{
    char folder[PATH_MAX];
    ck_assert_ptr_nonnull(realpath(".", folder));
    ck_assert_int_eq(mkdir("device", 0700), 0);
    ck_assert_uint_eq(mask_of(rf_cores_near_device(folder)), 0);
    const char *mask = "00000001,00f000f0\n";
    test_write_file("device/local_cpus", mask, strlen(mask));
    cpu_set_t near = rf_cores_near_device(folder);
    ck_assert_uint_eq(mask_of(near), 0xf000f0);
    ck_assert(CPU_ISSET(32, &near) && CPU_COUNT(&near) == 9);
}
END_TEST

static void *sleep_until_rung(void *bell)
{
    while (!rf_doorbell_sequence(bell))
        rf_doorbell_sleep(bell, RF_SERVICE, 0, 1);
    return NULL;
}

static bool runs_on(pthread_t thread, const cpu_set_t *cores)
{
    cpu_set_t found;
    return pthread_getaffinity_np(thread, sizeof found, &found) == 0 && CPU_EQUAL(&found, cores);
}

START_TEST(all_threads_move_unless_one_has_been_bound_by_another_hand)
{
    close_topology();
    ASSERT_OK(rf_topology_open(&topology));
    cpu_set_t before = rf_cpu_limits_now().cores, one;
    CPU_ZERO(&one);
    CPU_SET((size_t)sched_getcpu(), &one);
    rf_doorbell bell = { 0 };
    pthread_t other;
    ASSERT_OK(rf_thread_start(sleep_until_rung, &bell, &other));

    ck_assert(rf_topology_bind_threads(topology, &before, &one));
    ck_assert(runs_on(pthread_self(), &one) && runs_on(other, &one));
    rf_unbind_threads(&one, &before);
    ck_assert(runs_on(pthread_self(), &before) && runs_on(other, &before));

    pthread_setaffinity_np(other, sizeof one, &one);
    ck_assert(rf_topology_bind_threads(topology, &before, &one) == (CPU_COUNT(&before) == 1));
    ck_assert(runs_on(pthread_self(), &before));
    rf_doorbell_wake(&bell, RF_SERVICE);
    pthread_join(other, NULL);
}
END_TEST

START_TEST(a_thread_that_the_program_binds_meanwhile_keeps_no_other_bound)
{
    close_topology();
    ASSERT_OK(rf_topology_open(&topology));
    cpu_set_t before = rf_cpu_limits_now().cores, ours, theirs;
    CPU_ZERO(&ours);
    CPU_SET((size_t)sched_getcpu(), &ours);
    CPU_XOR(&theirs, &before, &ours);
    if (!CPU_COUNT(&theirs)) /* there is only one core */
        theirs = ours;
    ck_assert(rf_topology_bind_threads(topology, &before, &ours));
    rf_doorbell bells[2] = { 0 };
    pthread_t left_alone, bound;
    ASSERT_OK(rf_thread_start(sleep_until_rung, &bells[0], &left_alone));
    ASSERT_OK(rf_thread_start(sleep_until_rung, &bells[1], &bound));
    ck_assert_int_eq(pthread_setaffinity_np(bound, sizeof theirs, &theirs), 0);

    rf_unbind_threads(&ours, &before);
    ck_assert(runs_on(pthread_self(), &before) && runs_on(left_alone, &before));
    ck_assert(runs_on(bound, &theirs));
    rf_doorbell_wake(&bells[0], RF_SERVICE);
    rf_doorbell_wake(&bells[1], RF_SERVICE);
    pthread_join(left_alone, NULL);
    pthread_join(bound, NULL);
}
END_TEST

void test_cases(TCase *cases)
{
    test_use_scratch_folders(cases);
    tcase_add_checked_fixture(cases, NULL, close_topology);
    tcase_add_test(cases, workers_get_whole_cores_of_one_socket_and_servers_get_sockets);
    tcase_add_test(cases, what_does_not_divide_evenly_gets_larger_parts);
    tcase_add_test(cases, no_rank_gets_fewer_cores_than_it_has_threads);
    tcase_add_test(cases, a_mask_that_all_share_is_divided_and_masks_that_differ_stay);
    tcase_add_loop_test(cases, every_job_loads_all_of_its_cores_alike, 0, 2);
    tcase_add_test(cases, a_device_on_the_same_socket_is_nearer_than_one_on_another);
    tcase_add_test(cases, a_devices_cores_are_read_from_sysfs);
    tcase_add_test(cases, all_threads_move_unless_one_has_been_bound_by_another_hand);
    tcase_add_test(cases, a_thread_that_the_program_binds_meanwhile_keeps_no_other_bound);
}
