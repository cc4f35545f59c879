#include "transport/topology.h"

#include <dirent.h>
#include <hwloc.h>
#include <hwloc/glibc-sched.h>
#include <hwloc/linux.h>
#include <stdlib.h>

#include "base/file.h"

rf_status rf_topology_open(rf_topology **out)
{
    hwloc_topology_t topology;
    if (hwloc_topology_init(&topology) != 0)
        return rf_error_errno(RF_ERR_MEMORY, "cannot start hwloc");
    /* To ask each core about itself, this component would run on it, which is slow on a busy host.
     * Other architectures lack it. */
    (void)hwloc_topology_set_components(topology, HWLOC_TOPOLOGY_COMPONENTS_FLAG_BLACKLIST, "x86");
    /* A device may be near cores that a cgroup denies us. */
    const unsigned long flags = HWLOC_TOPOLOGY_FLAG_INCLUDE_DISALLOWED;
    if (hwloc_topology_set_flags(topology, flags) != 0 || hwloc_topology_load(topology) != 0) {
        rf_status status = rf_error_errno(RF_ERR_UNSUPPORTED, "hwloc cannot describe this host");
        hwloc_topology_destroy(topology);
        return status;
    }
    *out = topology;
    return RF_OK;
}

void rf_topology_close(rf_topology *topology)
{
    if (topology)
        hwloc_topology_destroy(topology);
}

/* The processor after `previous` among `cores`. In hwloc's order, unlike the kernel's, those of one
 * core, one cache and one node are neighbours. */
static hwloc_obj_t next_of(rf_topology *topology, const cpu_set_t *cores, hwloc_obj_t previous)
{
    hwloc_obj_t unit = previous;
    do
        unit = hwloc_get_next_obj_by_type(topology, HWLOC_OBJ_PU, unit);
    while (unit && !CPU_ISSET(unit->os_index, cores));
    return unit;
}

/* ---- Placing ranks ---- */

/* The ranks of one role on one host. */
typedef struct {
    int count, before; /* the rank in question */
    bool have_same_cores;
} siblings;

static siblings find_siblings(const rf_peers *peers, int rank)
{
    const rf_peer *own = &peers->all[rank];
    int workers = own->roles.workers;
    siblings found = { .have_same_cores = true };
    for (int other = 0; other < peers->size; other++) {
        if ((other < workers) != (rank < workers) || !rf_peers_share_host(peers, rank, other))
            continue;
        found.count++;
        found.before += other < rank;
        found.have_same_cores &= CPU_EQUAL(&own->cpu.cores, &peers->all[other].cpu.cores);
    }
    return found;
}

bool rf_shares_cores_with_its_role(const rf_peers *peers, int rank)
{
    siblings found = find_siblings(peers, rank);
    return found.count > 1 && found.have_same_cores;
}

/* What the processor's nearest memory hangs from. */
static hwloc_obj_t numa_domain(hwloc_obj_t object)
{
    while (!object->memory_arity && object->parent)
        object = object->parent;
    return object;
}

/* The NUMA nodes that hold `cores`, or 1 if they hold unequal numbers of them. */
static int count_equal_nodes(rf_topology *topology, const cpu_set_t *cores)
{
    int nodes = 0, each = 0;
    for (hwloc_obj_t unit = next_of(topology, cores, NULL); unit; nodes++) {
        int size = 0;
        for (hwloc_obj_t node = numa_domain(unit); unit && numa_domain(unit) == node; size++)
            unit = next_of(topology, cores, unit);
        if (each && size != each)
            return 1;
        each = size;
    }
    return nodes ? nodes : 1;
}

cpu_set_t rf_topology_place(rf_topology *topology, const rf_peers *peers, int rank, rf_grain grain,
                            int threads)
{
    const cpu_set_t *cores = &peers->all[rank].cpu.cores;
    siblings ranks = find_siblings(peers, rank);
    int total = 0;
    for (hwloc_obj_t unit = NULL; (unit = next_of(topology, cores, unit));)
        total++;
    if (ranks.count < 2 || !ranks.have_same_cores || total != CPU_COUNT(cores))
        return *cores;

    int nodes = count_equal_nodes(topology, cores);
    int parts = 1;
    for (int more = 2; more <= nodes; more++)
        if (nodes % more == 0 && ranks.count % more == 0)
            parts = more;
    /* Where there are fast and slow cores, a rank with only slow ones would hold up the rest. */
    if (grain == RF_BY_CORE && parts == nodes && total % ranks.count == 0 &&
        total / ranks.count >= threads && hwloc_cpukinds_get_nr(topology, 0) <= 1)
        parts = ranks.count;
    int size = total / parts, own = ranks.before * parts / ranks.count;
    if (size < threads)
        return *cores;

    cpu_set_t part;
    CPU_ZERO(&part);
    int index = 0;
    for (hwloc_obj_t unit = NULL; (unit = next_of(topology, cores, unit)); index++)
        if (index >= own * size && index < (own + 1) * size)
            CPU_SET(unit->os_index, &part);
    return part;
}

/* ---- Devices ---- */

cpu_set_t rf_cores_near_device(const char *sysfs_folder)
{
    cpu_set_t cores;
    CPU_ZERO(&cores);
    rf_path path;
    hwloc_bitmap_t mask = hwloc_bitmap_alloc();
    if (mask && rf_path_format(&path, "%s/device/local_cpus", sysfs_folder) == RF_OK &&
        hwloc_linux_read_path_as_cpumask(path.text, mask) == 0)
        hwloc_cpuset_to_glibc_sched_affinity(NULL, mask, &cores, sizeof cores);
    hwloc_bitmap_free(mask);
    return cores;
}

/* The distance is the number of processors in the smallest part of the host that holds both. */
int rf_topology_distance(rf_topology *topology, const cpu_set_t *cores, const cpu_set_t *near)
{
    cpu_set_t common, both;
    CPU_AND(&common, cores, near);
    CPU_OR(&both, cores, near);
    hwloc_obj_t cover = next_of(topology, near, NULL);
    if (!cover || CPU_COUNT(&common))
        return 0;
    for (hwloc_obj_t unit = NULL; (unit = next_of(topology, &both, unit));)
        cover = hwloc_get_common_ancestor_obj(topology, cover, unit);
    return hwloc_bitmap_weight(cover->cpuset);
}

/* ---- Binding ---- */

/* NULL if memory runs out. */
static hwloc_bitmap_t to_bitmap(rf_topology *topology, const cpu_set_t *cores)
{
    hwloc_bitmap_t bitmap = hwloc_bitmap_alloc();
    if (bitmap)
        hwloc_cpuset_from_glibc_sched_affinity(topology, bitmap, cores, sizeof *cores);
    return bitmap;
}

bool rf_topology_bind_threads(rf_topology *topology, const cpu_set_t *from, const cpu_set_t *to)
{
    hwloc_bitmap_t expected = to_bitmap(topology, from), wanted = to_bitmap(topology, to);
    hwloc_bitmap_t found = hwloc_bitmap_alloc();
    /* A strict query fails if the threads differ. */
    bool moved =
        expected && wanted && found &&
        hwloc_get_cpubind(topology, found, HWLOC_CPUBIND_PROCESS | HWLOC_CPUBIND_STRICT) == 0 &&
        hwloc_bitmap_isequal(found, expected) &&
        hwloc_set_cpubind(topology, wanted, HWLOC_CPUBIND_PROCESS) == 0;
    hwloc_bitmap_free(found);
    hwloc_bitmap_free(wanted);
    hwloc_bitmap_free(expected);
    return moved;
}

/* Returns whether any thread moved. */
static bool move_matching_threads(const cpu_set_t *from, const cpu_set_t *to)
{
    bool moved = false;
    DIR *threads = opendir("/proc/self/task");
    for (const struct dirent *entry; threads && (entry = readdir(threads));) {
        pid_t id = (pid_t)strtol(entry->d_name, NULL, 10);
        cpu_set_t cores;
        if (id && sched_getaffinity(id, sizeof cores, &cores) == 0 && CPU_EQUAL(&cores, from) &&
            sched_setaffinity(id, sizeof *to, to) == 0)
            moved |= sched_getaffinity(id, sizeof cores, &cores) == 0 && !CPU_EQUAL(&cores, from);
    }
    if (threads)
        closedir(threads);
    return moved;
}

/* hwloc would move every thread or none. */
void rf_unbind_threads(const cpu_set_t *from, const cpu_set_t *to)
{
    while (move_matching_threads(from, to)) /* one may have started another before it moved */
        continue;
}

/* Linux has policies only for threads. The others get the same node anyway, by touching a page
 * first while they run there. So do all threads if the cores span several nodes, where kernels
 * before 5.15 would take a preference to mean only the first. */
bool rf_topology_bind_memory(rf_topology *topology, const cpu_set_t *cores)
{
    const int flags = HWLOC_MEMBIND_THREAD | HWLOC_MEMBIND_BYNODESET; /* not strict, so it spills */
    hwloc_bitmap_t bitmap = to_bitmap(topology, cores), nodes = hwloc_bitmap_alloc();
    hwloc_membind_policy_t policy;
    bool bound = bitmap && nodes && hwloc_get_nbobjs_by_type(topology, HWLOC_OBJ_NUMANODE) > 1 &&
                 hwloc_get_membind(topology, nodes, &policy, flags) == 0 &&
                 policy == HWLOC_MEMBIND_FIRSTTOUCH &&
                 hwloc_cpuset_to_nodeset(topology, bitmap, nodes) == 0 &&
                 hwloc_bitmap_weight(nodes) == 1 &&
                 hwloc_set_membind(topology, nodes, HWLOC_MEMBIND_BIND, flags) == 0;
    hwloc_bitmap_free(nodes);
    hwloc_bitmap_free(bitmap);
    return bound;
}

void rf_topology_unbind_memory(rf_topology *topology)
{
    (void)hwloc_set_membind(topology, hwloc_topology_get_topology_nodeset(topology),
                            HWLOC_MEMBIND_DEFAULT, HWLOC_MEMBIND_THREAD | HWLOC_MEMBIND_BYNODESET);
}
