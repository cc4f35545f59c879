/* The choice of ports, GIDs, partition, MTU and probes, and what gets registered, on hosts that are
 * made up. */
#include "transport/verbs/rdma.h"

#include <arpa/inet.h>
#include <stdlib.h>

#include "support/test.h"
#include "transport/verbs/port_groups.h"
#include "transport/verbs/port_spread.h"

#define V1 RF_GID_ROCE_V1
#define V2 RF_GID_ROCE_V2

static const rf_rdma_options no_wishes;

static void add_gid(rf_rdma_port *port, int index, rf_gid_kind kind, const char *address)
{
    rf_gid *gid = &port->gids[port->n_gids++];
    *gid = (rf_gid){ .index = index, .kind = kind };
    ck_assert_int_eq(inet_pton(AF_INET6, address, gid->address), 1);
}

static rf_rdma_port bare_roce(const char *device, double gbps)
{
    rf_rdma_port port = { .number = 1,
                          .is_active = true,
                          .state = "active",
                          .link = RF_LINK_ROCE,
                          .mtu = 4096,
                          .gbps = gbps };
    snprintf(port.device, sizeof port.device, "%s", device);
    return port;
}

/* With the table of a ConnectX. `address` may be NULL. */
static rf_rdma_port roce(const char *device, double gbps, const char *address)
{
    rf_rdma_port port = bare_roce(device, gbps);
    add_gid(&port, 0, V1, "fe80::1");
    add_gid(&port, 1, V2, "fe80::1");
    if (address) {
        add_gid(&port, 2, V1, address);
        add_gid(&port, 3, V2, address);
    }
    return port;
}

static rf_rdma_port infiniband(const char *device, double gbps, int lid)
{
    rf_rdma_port port = bare_roce(device, gbps);
    port.link = RF_LINK_INFINIBAND;
    port.lid = lid;
    add_gid(&port, 0, RF_GID_INFINIBAND, "fe80::2:c903:0:1");
    port.gids[0].address[15] = (uint8_t)lid;
    return port;
}

static rf_rdma_port inactive(rf_rdma_port port, const char *state)
{
    port.is_active = false;
    snprintf(port.state, sizeof port.state, "%s", state);
    return port;
}

static rf_rdma_port chosen;

static rf_status choose(rf_rdma_port a, rf_rdma_port b, rf_rdma_options options)
{
    static rf_rdma_ports ports;
    ports = (rf_rdma_ports){ 2, { a, b } };
    return rf_rdma_choose_port(&ports, &options, &chosen);
}

static void assert_prefers(rf_rdma_port better, rf_rdma_port worse)
{
    ASSERT_OK(choose(better, worse, no_wishes));
    ck_assert_str_eq(chosen.device, better.device);
    ASSERT_OK(choose(worse, better, no_wishes));
    ck_assert_str_eq(chosen.device, better.device);
}

START_TEST(the_fastest_port_in_use_is_chosen_wherever_it_is_listed)
{
    const char *ip = "::ffff:10.0.0.1";
    assert_prefers(infiniband("b", 100, 4), inactive(infiniband("a", 200, 0), "down"));
    assert_prefers(infiniband("b", 200, 4), roce("a", 25, ip));
    assert_prefers(roce("b", 100, ip), infiniband("a", 56, 4));
    assert_prefers(infiniband("b", 100, 4), roce("a", 100, ip));
    assert_prefers(roce("b", 25, ip), roce("a", 100, NULL));
    assert_prefers(infiniband("mlx5_2", 100, 4), infiniband("mlx5_10", 100, 5));
    rf_rdma_port iwarp = roce("a", 400, ip);
    iwarp.link = RF_LINK_OTHER;
    assert_prefers(roce("b", 10, ip), iwarp);
}
END_TEST

START_TEST(wishes_narrow_the_choice)
{
    rf_rdma_port fast = infiniband("fast", 200, 4), slow = roce("slow", 25, "::ffff:10.0.0.1");
    slow.number = 2;
    slow.mtu = 1024;
    ASSERT_OK(choose(fast, slow, (rf_rdma_options){ .device = "slow", .mtu = 2048 }));
    ck_assert_int_eq(chosen.mtu, 1024);
    ASSERT_OK(choose(fast, slow, (rf_rdma_options){ .port = 2, .mtu = 512 }));
    ck_assert_int_eq(chosen.mtu, 512);
    ck_assert_str_eq(chosen.device, "slow");
    ASSERT_OK(choose(fast, slow, (rf_rdma_options){ .has_gid_index = true, .gid_index = 2 }));
    ck_assert_uint_eq(chosen.n_gids, 1);
    ck_assert_str_eq(rf_rdma_port_text(&chosen, chosen.gids).text,
                     "slow port 2, GID 2 (RoCE v1, 10.0.0.1)");
}
END_TEST

START_TEST(a_refusal_says_what_there_is)
{
    static const rf_rdma_ports none;
    const rf_status no = RF_ERR_UNSUPPORTED;
    ASSERT_FAILS(rf_rdma_choose_port(&none, &no_wishes, &chosen), no, "no RDMA device found");
    rf_rdma_port a = roce("a", 25, NULL), b = inactive(infiniband("b", 100, 0), "initializing");
    ASSERT_FAILS(choose(inactive(a, "down"), b, no_wishes), no,
                 "a port 1 is down; b port 1 is initializing (no subnet manager runs)");
    ASSERT_FAILS(choose(a, b, (rf_rdma_options){ .device = "b" }), no, "b port 1 is init");
    ASSERT_FAILS(choose(a, b, (rf_rdma_options){ .device = "c" }), no,
                 "no RDMA device c, only a port 1, b port 1");
    ASSERT_FAILS(choose(a, b, (rf_rdma_options){ .device = "a", .port = 2 }), no,
                 "no RDMA device a with a port 2");
    ASSERT_FAILS(choose(a, b, (rf_rdma_options){ .has_gid_index = true, .gid_index = 3 }), no,
                 "a port 1 has no GID 3, only GID 0 (RoCE v1, fe80::1), GID 1 (RoCE v2, fe80::1)");
    b = inactive(b, "not accessible: Permission denied");
    b.number = 0;
    ASSERT_FAILS(choose(bare_roce("a", 25), b, no_wishes), no,
                 "a port 1 has no GID (its interface needs an address); b is not accessible");
}
END_TEST

/* As seen from both ends. */
static void assert_path(const rf_rdma_port *a, const rf_rdma_port *b, int a_index, int b_index)
{
    rf_rdma_path there, back;
    ASSERT_OK(rf_rdma_choose_path(a, b, &there));
    ASSERT_OK(rf_rdma_choose_path(b, a, &back));
    ck_assert_int_eq(there.local ? there.local->index : -1, a_index);
    ck_assert_int_eq(there.remote ? there.remote->index : -1, b_index);
    ck_assert(there.local == back.remote && there.remote == back.local && there.mtu == back.mtu);
}

START_TEST(native_infiniband_goes_by_lids_and_the_smaller_mtu)
{
    rf_rdma_port a = infiniband("mlx5_0", 200, 12), b = infiniband("mlx4_0", 56, 7);
    b.mtu = 2048;
    assert_path(&a, &b, -1, -1);
    rf_rdma_path path;
    ASSERT_OK(rf_rdma_choose_path(&a, &b, &path));
    ck_assert_int_eq(path.mtu, 2048);
    ck_assert_str_eq(rf_rdma_port_text(&a, path.local).text, "mlx5_0 port 1, LID 12");

    b.needs_gids = true;
    assert_path(&a, &b, 0, 0);
    b.gids[0].address[7] = 1;
    ASSERT_FAILS(rf_rdma_choose_path(&a, &b, &path), RF_ERR_NETWORK,
                 "different InfiniBand subnets");
    b = roce("b", 100, NULL);
    ASSERT_FAILS(rf_rdma_choose_path(&a, &b, &path), RF_ERR_NETWORK, "the other on Ethernet");
}
END_TEST

START_TEST(roce_takes_routable_gids_on_one_subnet_however_the_tables_are_ordered)
{
    rf_rdma_port a = roce("a", 100, "::ffff:10.1.0.1"), b = bare_roce("b", 100);
    add_gid(&b, 0, V2, "fe80::2");
    assert_path(&a, &b, 1, 0);
    add_gid(&b, 1, V1, "::ffff:10.1.0.2");
    add_gid(&b, 2, V2, "::ffff:169.254.3.3");
    assert_path(&a, &b, 1, 0);
    add_gid(&a, 4, V2, "2001:db8::1");
    add_gid(&b, 4, V2, "2001:db8::2");
    assert_path(&a, &b, 4, 4);
    add_gid(&b, 5, V2, "::ffff:192.168.0.2");
    assert_path(&a, &b, 3, 5);
    add_gid(&b, 9, V2, "::ffff:10.1.0.2");
    assert_path(&a, &b, 3, 9);

    a = bare_roce("a", 100);
    add_gid(&a, 1, V2, "::ffff:10.1.0.1");
    b.n_gids = 3;
    rf_rdma_path path;
    ASSERT_FAILS(rf_rdma_choose_path(&a, &b, &path), RF_ERR_NETWORK, "no GIDs of one kind");
}
END_TEST

START_TEST(both_ends_agree_for_any_tables)
{
    uint64_t state = 1;
    int n_paths = 0, n_disputes = 0;
    for (int trial = 0; trial < 3000; trial++) {
        rf_rdma_port ends[] = { bare_roce("a", 1), bare_roce("b", 1) };
        for (int i = 0; i < 8; i++) { /* so few addresses that ties and repeats are common */
            rf_rdma_port *port = &ends[i % 2];
            rf_gid *gid = &port->gids[port->n_gids++];
            *gid = (rf_gid){ i, test_random_below(&state, 2) ? V1 : V2, { [10] = 255, 255, 10 } };
            gid->address[14] = (uint8_t)test_random_below(&state, 4);
            gid->address[15] = (uint8_t)test_random_below(&state, 4);
        }
        rf_rdma_path there, back;
        bool found = rf_rdma_choose_path(&ends[0], &ends[1], &there) == RF_OK;
        bool found_back = rf_rdma_choose_path(&ends[1], &ends[0], &back) == RF_OK;
        n_paths += found;
        n_disputes += found != found_back ||
                      (found && (there.local != back.remote || there.remote != back.local));
    }
    ck_assert_int_gt(n_paths, 2000);
    ck_assert_int_eq(n_disputes, 0);
}
END_TEST

/* ---- Partitions ---- */

#define MEMBER(...) member((const int[]){ __VA_ARGS__, -1 })

/* A key of 0 is a gap in the table. */
static rf_rdma_port member(const int *keys)
{
    rf_rdma_port port = infiniband("a", 100, 4);
    for (int index = 0; keys[index] >= 0; index++)
        if (keys[index])
            port.pkeys[port.n_pkeys++] = (rf_pkey){ (uint16_t)index, (uint16_t)keys[index] };
    return port;
}

static void assert_pkey_indices(rf_rdma_port a, rf_rdma_port b, int a_index, int b_index)
{
    rf_rdma_path there, back;
    ASSERT_OK(rf_rdma_choose_path(&a, &b, &there));
    ASSERT_OK(rf_rdma_choose_path(&b, &a, &back));
    ck_assert_int_eq(there.pkey.index, a_index);
    ck_assert_int_eq(back.pkey.index, b_index);
}

START_TEST(a_partition_of_full_members_is_chosen_wherever_it_is_listed)
{
    assert_pkey_indices(MEMBER(0xffff, 0x8001), MEMBER(0xffff, 0x8001), 0, 0);
    assert_pkey_indices(MEMBER(0x7fff, 0x8005), MEMBER(0x7fff, 0, 0x8005), 1, 2);
    assert_pkey_indices(MEMBER(0x8002, 0x8001), MEMBER(0x8001, 0x8002), 1, 0);
    assert_pkey_indices(MEMBER(0x8003, 0xffff, 0x8001), MEMBER(0x7fff, 0x8001), 2, 1);
    assert_pkey_indices(MEMBER(0x0001, 0x8001), MEMBER(0x0001), 1, 0);

    rf_rdma_port a = MEMBER(0x7fff, 0x8001), b = MEMBER(0x7fff, 0x8002);
    rf_rdma_path path;
    ASSERT_FAILS(rf_rdma_choose_path(&a, &b, &path), RF_ERR_NETWORK,
                 "one has 0x7fff, 0x8001, and the other 0x7fff, 0x8002");
}
END_TEST

START_TEST(a_partition_is_named_with_or_without_its_membership)
{
    rf_rdma_port port = MEMBER(0xffff, 0x0002, 0x8002),
                 ethernet = roce("b", 400, "::ffff:10.0.0.1");
    ASSERT_OK(choose(ethernet, port, (rf_rdma_options){ .pkey = _i ? 0x8002 : 2 }));
    assert_pkey_indices(chosen, port, 2, 2);
    ASSERT_FAILS(choose(port, ethernet, (rf_rdma_options){ .pkey = 3 }), RF_ERR_UNSUPPORTED,
                 "a port 1 has no partition key 0x0003, only 0xffff, 0x0002, 0x8002; b port 1 has "
                 "no partition key 0x0003, nor any other");
}
END_TEST

/* ---- Several ranks and several adapters on a host ---- */

#define MAX_RANKS 96

static rf_peer all[MAX_RANKS];
static int first_on_host[MAX_RANKS];
static rf_peers peers = { .all = all, .hosts = first_on_host };

/* The ranks fill hosts of 16 cores in order. */
static void lay_out(int workers, int servers, int ranks_a_host)
{
    peers.size = workers + servers;
    for (int rank = 0; rank < peers.size; rank++) {
        first_on_host[rank] = rank - rank % ranks_a_host;
        all[rank] = (rf_peer){ .roles = { .workers = workers, .servers = servers } };
        for (size_t core = 0; core < 16; core++)
            CPU_SET(core, &all[rank].cpu.cores);
    }
}

/* On one of four NUMA nodes, of which 0 and 1 share a socket. */
static rf_rdma_port on_node(const char *device, size_t node)
{
    rf_rdma_port port = infiniband(device, 200, 4);
    for (size_t core = 4 * node; core < 4 * node + 4; core++)
        CPU_SET(core, &port.near_cores);
    return port;
}

/* The first letter of each rank's device. */
static const char *spread(const rf_rdma_ports *ports, rf_rdma_options options)
{
    static rf_rdma_ports equals;
    static char letters[MAX_RANKS + 1];
    memset(letters, 0, sizeof letters);
    ASSERT_OK(rf_rdma_choose_equals(ports, &options, &equals));
    setenv("HWLOC_SYNTHETIC", "pack:2 group:2 [numa] core:4 pu:1", 1);
    for (peers.rank = 0; peers.rank < peers.size; peers.rank++) {
        size_t index;
        ASSERT_OK(rf_rdma_spread(&equals, &peers, &index));
        letters[peers.rank] = equals.at[index].device[0];
    }
    unsetenv("HWLOC_SYNTHETIC");
    return letters;
}

START_TEST(ranks_take_the_nearest_adapters_in_turn)
{
    static rf_rdma_ports ports;
    ports = (rf_rdma_ports){ 2, { on_node("b", 1), on_node("a", 2) } };
    lay_out(8, 0, 4);
    ck_assert_str_eq(spread(&ports, no_wishes), "bbaabbaa");
    ck_assert_str_eq(spread(&ports, (rf_rdma_options){ .device = "b" }), "bbbbbbbb");
    lay_out(3, 0, 3); /* which stay unbound */
    ck_assert_str_eq(spread(&ports, no_wishes), "aba");
    lay_out(2, 2, 4);
    ck_assert_str_eq(spread(&ports, no_wishes), "baba");
    lay_out(2, 0, 2); /* bound by their launcher, the other way round */
    all[0].cpu.cores = on_node("", 3).near_cores;
    all[1].cpu.cores = on_node("", 0).near_cores;
    ck_assert_str_eq(spread(&ports, no_wishes), "ab");

    ports = (rf_rdma_ports){ 3, { on_node("c", 0), on_node("b", 0), on_node("a", 3) } };
    lay_out(8, 0, 8);
    ck_assert_str_eq(spread(&ports, no_wishes), "bcbcaaaa");
}
END_TEST

START_TEST(no_rank_takes_a_worse_port_or_one_on_another_fabric)
{
    static rf_rdma_ports ports;
    ports = (rf_rdma_ports){ 6,
                             { on_node("a", 0), on_node("slow", 3), on_node("far", 3),
                               on_node("mtu", 3), inactive(on_node("down", 3), "down"),
                               roce("roce", 200, "::ffff:10.0.0.1") } };
    ports.at[1].gbps = 100;
    ports.at[2].gids[0].address[7] = 1; /* its subnet */
    ports.at[3].mtu = 2048;
    lay_out(4, 0, 4);
    ck_assert_str_eq(spread(&ports, no_wishes), "aaaa");
}
END_TEST

START_TEST(two_ports_are_probed_once_and_only_if_training_joins_them)
{
    static rf_rdma_port ports[MAX_RANKS];
    int servers = _i;
    lay_out(MAX_RANKS - servers, servers, 8); /* so 12 hosts, with two ports each */
    for (int rank = 0; rank < MAX_RANKS; rank++)
        ports[rank] = infiniband(rank % 8 < 4 ? "a" : "b", 100, 4);
    rf_port_groups groups;
    ASSERT_OK(rf_port_groups_find(&peers, ports, &groups));
    int probes[24][24] = { 0 }, most = 0, disputes = 0;
    for (int a = 0; a < MAX_RANKS; a++) {
        int own = 0;
        for (int b = 0; b < MAX_RANKS; b++) {
            bool probe = rf_port_groups_probe(&groups, a, b);
            disputes += probe != rf_port_groups_probe(&groups, b, a) || (probe && a == b);
            probes[a / 4][b / 4] += probe && (a / 4 != b / 4 || a < b);
            own += probe;
        }
        most = RF_MAX(most, own);
    }
    rf_port_groups_release(&groups);
    ck_assert_int_eq(disputes, 0);
    ck_assert_int_le(most, 24 / 4 + 1);
    for (int a = 0; a < 24; a++)
        for (int b = 0; b < 24; b++)
            ck_assert_int_eq(probes[a][b], !servers || a == b || a % 23 == 0 || b % 23 == 0);
}
END_TEST

START_TEST(options_that_no_device_takes_are_refused)
{
    static const struct {
        rf_cluster_options options;
        const char *complaint;
    } cases[] = {
        { { .mtu = 1500 }, "mtu must be 256, 512, 1024, 2048 or 4096, not 1500" },
        { { .sl = 16 }, "sl must be from 0 to 15, not 16" },
        { { .tclass = 256 }, "tclass must be" },
        { { .ib_port = -1 }, "ib_port must be" },
        { { .gid_index = 3 }, "has_gid_index is not set" },
        { { .pkey = 0x8000 }, "pkey must be a partition key from 0x1 to" },
        { { .pkey = 0x10001 }, "not 0x10001" },
        { { .transport = "tcp" }, "no transport \"tcp\"" },
    };
    for (int i = 0; i < LENGTH(cases); i++) {
        rf_cluster_options options = cases[i].options;
        options.struct_size = sizeof options;
        rf_cluster *cluster;
        ASSERT_FAILS(rf_cluster_open(&options, &cluster), RF_ERR_ARGUMENT, cases[i].complaint);
    }
}
END_TEST

#ifdef RF_HAVE_VERBS
#include "transport/verbs/memory.h"

START_TEST(remote_writes_reach_no_byte_outside_the_receive_buffers)
{
    static char arena[1000];
    static const struct {
        int start, end, access, region_start, region_end;
    } claims[] = {
        { 100, 200, IBV_ACCESS_REMOTE_WRITE, 50, 300 },
        { 150, 300, IBV_ACCESS_REMOTE_WRITE, 50, 300 },
        { 50, 120, IBV_ACCESS_REMOTE_WRITE, 50, 300 },
        { 301, 400, IBV_ACCESS_REMOTE_WRITE, 301, 400 },
        { 0, 1000, 0, 0, 1000 },
    };
    rf_verbs_memory memory = { 0 };
    rf_verbs_region *regions[LENGTH(claims)];
    for (int i = 0; i < LENGTH(claims); i++)
        ASSERT_OK(rf_verbs_claim(&memory, arena + claims[i].start,
                                 (size_t)(claims[i].end - claims[i].start), claims[i].access,
                                 &regions[i]));
    for (int i = 0; i < LENGTH(claims); i++) {
        ck_assert_int_eq(regions[i]->start - arena, claims[i].region_start);
        ck_assert_int_eq(regions[i]->end - arena, claims[i].region_end);
        ck_assert_int_eq(regions[i]->access, claims[i].access);
        rf_verbs_unclaim(&memory, regions[i]);
    }
    ck_assert_ptr_null(memory.regions);
}
END_TEST
#endif

void test_cases(TCase *cases)
{
    tcase_add_test(cases, the_fastest_port_in_use_is_chosen_wherever_it_is_listed);
    tcase_add_test(cases, wishes_narrow_the_choice);
    tcase_add_test(cases, a_refusal_says_what_there_is);
    tcase_add_test(cases, native_infiniband_goes_by_lids_and_the_smaller_mtu);
    tcase_add_test(cases, roce_takes_routable_gids_on_one_subnet_however_the_tables_are_ordered);
    tcase_add_test(cases, both_ends_agree_for_any_tables);
    tcase_add_test(cases, a_partition_of_full_members_is_chosen_wherever_it_is_listed);
    tcase_add_loop_test(cases, a_partition_is_named_with_or_without_its_membership, 0, 2);
    tcase_add_test(cases, ranks_take_the_nearest_adapters_in_turn);
    tcase_add_test(cases, no_rank_takes_a_worse_port_or_one_on_another_fabric);
    tcase_add_loop_test(cases, two_ports_are_probed_once_and_only_if_training_joins_them, 0, 3);
    tcase_add_test(cases, options_that_no_device_takes_are_refused);
#ifdef RF_HAVE_VERBS
    tcase_add_test(cases, remote_writes_reach_no_byte_outside_the_receive_buffers);
#endif
}
