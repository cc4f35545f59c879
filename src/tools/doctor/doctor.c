#include "tools/doctor/doctor.h"

#include <mpi.h>
#include <stdarg.h>
#include <string.h>

#include "base/spelling.h"
#include "tools/doctor/gpus.h"

#define MEBIBYTE ((size_t)1 << 20)
#define AMPLE_LOCKED_MEMORY (4096 * MEBIBYTE)
#define LEAST_SHARED_MEMORY (128 * MEBIBYTE) /* twice what containers get by default */
#define SHARED_MEMORY_PER_RANK (16 * MEBIBYTE)

RF_PRINTF(5, 6)
static void note(rf_diagnosis *d, int rank, const char *id, const char *remedy, const char *format,
                 ...)
{
    char text[2 * RF_MESSAGE_SIZE];
    va_list args;
    va_start(args, format);
    vsnprintf(text, sizeof text, format, args);
    va_end(args);
    for (size_t i = 0; i < d->problems.count; i++) {
        if (strcmp(d->problems.at[i].text, text) == 0) {
            d->problems.at[i].ranks[rank] = true;
            return;
        }
    }
    rf_problem problem = { id, rf_pool_format(&d->pool, "%s", text),
                           rf_pool_format(&d->pool, "%s", remedy),
                           rf_pool_alloc(&d->pool, (size_t)d->machines.count, sizeof(bool)) };
    if (problem.text && problem.remedy && problem.ranks && RF_PUSH(d->problems, problem))
        problem.ranks[rank] = true;
    else
        d->status = RF_ERR_MEMORY;
}

/* ---- Computing ---- */

static void check_threads(rf_diagnosis *d, int rank, const rf_machine *m)
{
    if (m->mpi_thread_level < MPI_THREAD_SERIALIZED)
        note(d, rank, "mpi-threads", "use an MPI that was built with support for threads",
             "MPI grants only %s, so tensors do not travel while a rank computes",
             rf_thread_level_name(m->mpi_thread_level));
}

static void check_cores(rf_diagnosis *d, int rank, const rf_machine *m)
{
    cpu_set_t used, usable;
    CPU_ZERO(&used);
    CPU_ZERO(&usable);
    int ranks = 0;
    for (int other = 0; other < d->machines.count; other++) {
        if (rf_machines_share_host(&d->machines, rank, other)) {
            CPU_OR(&used, &used, &d->machines.at[other].cores);
            CPU_OR(&usable, &usable, &d->machines.at[other].usable_cores);
            ranks++;
        }
    }
    /* A core's second hardware thread adds little, so a binding may well leave it out. */
    if (CPU_COUNT(&used) * m->threads_per_core < CPU_COUNT(&usable))
        note(d, rank, "binding",
             "give mpirun `--bind-to none` or `--map-by slot:PE=CORES`, or srun "
             "`--cpus-per-task CORES`; rankflow binds nothing when it starts the ranks itself",
             "the host's ranks are bound to %d of its %d cores", CPU_COUNT(&used),
             CPU_COUNT(&usable));
    if (ranks > CPU_COUNT(&usable))
        note(d, rank, "oversubscribed",
             "start fewer ranks on each host; `--ps colocated` needs none for the servers",
             "%d ranks share the host's %d core%s", ranks, CPU_COUNT(&usable),
             CPU_COUNT(&usable) == 1 ? "" : "s");
    for (size_t i = 0; i < m->limits.n_quotas; i++) {
        const struct rf_cpu_quota *quota = &m->limits.quotas[i];
        int sharing = 0;
        for (int other = 0; other < d->machines.count; other++)
            sharing += rf_machines_share_host(&d->machines, rank, other) &&
                       rf_cpu_limits_has_group(&d->machines.at[other].limits, quota->group);
        if (sharing > quota->cores)
            note(d, rank, "cpu-quota",
                 "start fewer ranks, or raise the quota, as with `docker run --cpus`",
                 "a cgroup's quota allows %g cores for %d rank%s", quota->cores, sharing,
                 sharing == 1 ? "" : "s");
    }
}

static void check_blas(rf_diagnosis *d, int rank, const rf_machine *m)
{
    /* OpenBLAS's names. One that is not here is newer, or not for x86. */
    static const struct {
        const char *vectors, *kernels, *best;
    } levels[] = {
        [RF_VECTORS_OLDER] = { "SSE",
                               "Katmai Coppermine Northwood Prescott Banias Atom Core2 "
                               "Penryn Dunnington Nehalem Athlon Opteron Opteron_SSE3 "
                               "Barcelona Nano Bobcat Unknown",
                               NULL },
        [RF_VECTORS_AVX] = { "AVX", "Sandybridge Bulldozer Piledriver Steamroller", "Sandybridge" },
        [RF_VECTORS_AVX2] = { "AVX2", "Haswell Zen Excavator", "Haswell" },
        [RF_VECTORS_AVX512] = { "AVX-512", NULL, "SkylakeX" },
    };
    for (size_t level = 0; level < m->vectors; level++) {
        if (!rf_word_in(m->blas_kernels, levels[level].kernels))
            continue;
        char remedy[128];
        snprintf(remedy, sizeof remedy, "%s, or set OPENBLAS_CORETYPE=%s",
                 m->blas_is_forced ? "unset OPENBLAS_CORETYPE" : "install a newer OpenBLAS",
                 levels[m->vectors].best);
        note(d, rank, "blas-kernels", remedy,
             "OpenBLAS runs its %s kernels (%s), but the CPU has %s", m->blas_kernels,
             levels[level].vectors, levels[m->vectors].vectors);
    }
}

static void check_shared_memory(rf_diagnosis *d, int rank, const rf_machine *m)
{
    size_t wanted = 0;
    for (int other = 0; other < d->machines.count; other++)
        wanted += rf_machines_share_host(&d->machines, rank, other) ? SHARED_MEMORY_PER_RANK : 0;
    wanted = RF_MAX(wanted, LEAST_SHARED_MEMORY);
    const char *remedy = "remove old files from it, or mount a larger one: `docker run --shm-size "
                         "8g`, or `mount -o remount,rw,size=50% /dev/shm`";
    const rf_machine *first = &d->machines.at[m->first_on_host]; /* free space keeps changing */
    if (!m->shared_memory)
        note(d, rank, "shared-memory", remedy, "/dev/shm is missing or cannot be written");
    else if (first->shared_memory && first->free_shared_memory < wanted)
        note(d, rank, "shared-memory", remedy,
             "/dev/shm has only %s free, and MPI's ranks on a host talk through it",
             rf_bytes_text(first->free_shared_memory).text);
}

/* ---- GPUs ---- */

static void compare_gpus(rf_diagnosis *d, int rank, const rf_machine *m, const rf_machine *other)
{
    const rf_gpu_survey *seen = &m->gpus.seen;
    int index = rf_gpu_survey_find(seen, rf_gpu_survey_taken(&other->gpus.seen));
    if (index == seen->taken)
        note(d, rank, "gpu-shared",
             "start one worker for each card, or ask the batch system for more cards",
             "workers share a GPU, so their kernels take turns");
    else if (index < 0)
        note(d, rank, "gpu-hidden",
             "let each rank see all of the job's cards on its host, as with srun's "
             "`--gpus-per-node N --gpu-bind=none`; each worker then takes one of its own",
             "a worker does not see another's GPU, so tensors may go through the host's memory");
    else if (!rf_machine_reaches_gpu(m, other))
        note(d, rank, "gpu-peers",
             "see `nvidia-smi topo -p2p r`, and choose cards with peer access by "
             "CUDA_VISIBLE_DEVICES",
             "workers' GPUs have no peer access, so tensors go through the host's memory");
}

static void check_gpus(rf_diagnosis *d, int rank, const rf_machine *m)
{
    if (rank >= d->gpu_workers)
        return;
    if (m->gpus.failure[0])
        note(d, rank, "no-gpu", "mend that, or use `--device cpu`",
             "the device %s cannot be used: %s", m->gpus.device, m->gpus.failure);
    for (int other = 0; m->gpus.takes_one && other < d->gpu_workers; other++)
        if (other != rank && d->machines.at[other].gpus.takes_one &&
            rf_machines_share_host(&d->machines, rank, other))
            compare_gpus(d, rank, m, &d->machines.at[other]);
    const rf_machine_gpus *chief = &d->machines.at[0].gpus;
    if (!m->gpus.takes_one || !chief->takes_one)
        return;
    const char *ours = rf_gpu_survey_taken(&m->gpus.seen)->name,
               *theirs = rf_gpu_survey_taken(&chief->seen)->name;
    if (strcmp(ours, theirs) != 0 || strcmp(m->gpus.software.text, chief->software.text) != 0)
        note(d, rank, "different-gpu",
             "use one kind of card and the same libraries everywhere, or results differ in their "
             "last bits, and a sync step waits for the slowest",
             "the GPU is %s with %s, but %s with %s on %s", ours, m->gpus.software.text, theirs,
             chief->software.text, rf_machines_name(&d->machines, 0).text);
}

/* ---- RDMA ---- */

static void explain_no_port(rf_diagnosis *d, int rank, const rf_machine *m)
{
    if (!m->has_verbs && (d->needs_rdma || m->kernel_rdma_device[0]))
        note(d, rank, "no-verbs", "install libibverbs-dev or rdma-core, and build rankflow again",
             "this rankflow was built without libibverbs, so it cannot use an RDMA device");
    else if (!m->ports.count && m->kernel_rdma_device[0])
        note(d, rank, "rdma-driver",
             "install ibverbs-providers, load the module ib_uverbs, and give a container "
             "`--device /dev/infiniband`",
             "the kernel has the RDMA device %s, but libibverbs finds none", m->kernel_rdma_device);
    else if (m->ports.count)
        note(d, rank, "rdma-port",
             "see `ibv_devinfo`: a port needs a cable and a switch, on InfiniBand a subnet manager "
             "(opensm), and on RoCE an interface that is up; then check --ib-dev, --ib-port and "
             "--gid-index",
             "no RDMA port can be used: %s", rf_error_message());
    else if (d->needs_rdma)
        note(d, rank, "no-rdma",
             "load the adapter's driver, such as mlx5_ib, or use `--transport auto`",
             "no RDMA device found");
}

static void check_port(rf_diagnosis *d, int rank, const rf_machine *m, const rf_rdma_port *port)
{
    rf_rdma_path path;
    if (port->link == RF_LINK_ROCE && rf_rdma_choose_path(port, port, &path) == RF_OK &&
        !rf_gid_is_routable(path.local))
        note(d, rank, "gid",
             "give the port's interface an IP address, and leave out --gid-index or name a RoCE v2 "
             "one",
             "%s port %d would use a GID that no router passes on", port->device, port->number);
    if (!d->rdma.mtu && port->mtu < port->max_mtu)
        note(d, rank, "mtu",
             port->link == RF_LINK_ROCE
                 ? "raise the MTU of the interface and the switches to at least 4200: `ip link set "
                   "INTERFACE mtu 4200`"
                 : "raise the MTU in the subnet manager's settings and on the switches",
             "%s port %d has an MTU of %d bytes, but could have %d", port->device, port->number,
             port->mtu, port->max_mtu);
    if (m->locked_memory < AMPLE_LOCKED_MEMORY)
        note(d, rank, "locked-memory",
             "run `ulimit -l unlimited` where the ranks start, after raising memlock in "
             "/etc/security/limits.conf, or LimitMEMLOCK of the batch system's daemon",
             "only %s of memory may be locked, and RDMA locks every tensor that travels",
             rf_bytes_text(m->locked_memory).text);
    if (m->tcp_cause.text[0])
        note(d, rank, "mpi-tcp",
             "`--transport auto` and `verbs` move tensors over RDMA regardless; for MPI too, lift "
             "that setting, as with `mpirun --mca pml ucx`, in an MPI that has UCX",
             "MPI would use TCP between hosts, although there is %s: %s", port->device,
             m->tcp_cause.text);
}

static void check_rdma(rf_diagnosis *d, int rank, const rf_machine *m)
{
    rf_rdma_port port, first;
    rf_rdma_path path;
    if (rf_rdma_choose_port(&m->ports, &d->rdma, &port) != RF_OK) {
        explain_no_port(d, rank, m);
        return;
    }
    check_port(d, rank, m, &port);
    if (rf_rdma_choose_port(&d->machines.at[0].ports, &d->rdma, &first) == RF_OK &&
        rf_rdma_choose_path(&port, &first, &path) != RF_OK)
        note(d, rank, "rdma-path",
             "put all hosts on one fabric, or choose their ports with --ib-dev and --ib-port",
             "%s port %d cannot reach rank 0's %s port %d: %s", port.device, port.number,
             first.device, first.number, rf_error_message());
}

/* ---- Differences between ranks ---- */

typedef struct {
    const char *id, *name, *remedy;
} trait;

static const trait traits[] = {
    { "different-mpi", "MPI", "load the same MPI on all hosts, also in their remote shells" },
    { "different-hdf5", "HDF5", "install one HDF5 on all hosts, since each server writes shards" },
    { "different-blas", "BLAS",
      "use the same libraries and kernels everywhere, or results differ in their last bits" },
    { "different-cpu", "the CPU", "use hosts of one kind, as a sync step waits for the slowest" },
    { "different-cores", "the number of cores",
      "give all ranks as many cores, or set --threads, as a sync step waits for the slowest" },
    { "different-rdma", "the RDMA port",
      "look at the adapter, its cable and its switch port; a bad cable lowers the rate" },
};

typedef struct {
    rf_short_text of[RF_LENGTH(traits)];
} portrait;

static portrait portray(const rf_diagnosis *d, const rf_machine *m)
{
    rf_short_text cores, rdma = { "none" };
    snprintf(cores.text, sizeof cores.text, "%d", CPU_COUNT(&m->cores));
    rf_rdma_port port;
    if (rf_rdma_choose_port(&m->ports, &d->rdma, &port) == RF_OK)
        snprintf(rdma.text, sizeof rdma.text, "%s at %g Gb/s with MTU %d",
                 rf_link_layer_name(port.link), port.gbps, port.mtu);
    return (portrait){ { m->mpi, m->hdf5, m->blas, m->cpu, cores, rdma } };
}

/* The lowest rank among those that agree with the most others. */
static int find_usual(const portrait *all, int count, size_t t)
{
    int usual = 0;
    for (int rank = 0, most = 0; rank < count - most; rank++) {
        int alike = 0;
        for (int other = rank; other < count; other++)
            alike += strcmp(all[rank].of[t].text, all[other].of[t].text) == 0;
        usual = alike > most ? rank : usual;
        most = RF_MAX(most, alike);
    }
    return usual;
}

static rf_status check_differences(rf_diagnosis *d)
{
    int count = d->machines.count;
    portrait *all = rf_pool_alloc(&d->pool, (size_t)count, sizeof *all);
    if (!all)
        return RF_ERR_MEMORY;
    for (int rank = 0; rank < count; rank++)
        all[rank] = portray(d, &d->machines.at[rank]);
    for (size_t t = 0; t < RF_LENGTH(traits); t++) {
        int usual = find_usual(all, count, t);
        for (int rank = 0; rank < count; rank++)
            if (strcmp(all[rank].of[t].text, all[usual].of[t].text) != 0)
                note(d, rank, traits[t].id, traits[t].remedy, "%s is %s, but %s on %s",
                     traits[t].name, all[rank].of[t].text, all[usual].of[t].text,
                     rf_machines_name(&d->machines, usual).text);
    }
    return RF_OK;
}

/* ---- Links ---- */

typedef struct {
    const rf_interface *interface;
    int rank;  /* the first on its host */
    int alike; /* its neighbours with the same MTU */
} attachment;

/* Within each subnet, the MTU that most hosts have is taken to be the right one. */
static void compare_mtus(rf_diagnosis *d, attachment *first, const attachment *end)
{
    for (attachment *a = first; a < end; a++)
        for (const attachment *b = first; b < end; b++)
            a->alike += a->interface->mtu == b->interface->mtu &&
                        rf_interfaces_are_neighbours(a->interface, b->interface);
    for (const attachment *a = first; a < end; a++) {
        const attachment *usual = a;
        for (const attachment *b = first; b < end; b++)
            if (b->rank != a->rank && rf_interfaces_are_neighbours(a->interface, b->interface) &&
                (b->alike > usual->alike || (b->alike == usual->alike && b < usual)))
                usual = b;
        if (usual->interface->mtu != a->interface->mtu)
            note(d, a->rank, "ethernet-mtu",
                 "give all hosts and switch ports of a subnet one MTU, as with `ip link set "
                 "INTERFACE mtu 9000`; TCP falls back to the smaller, and other large packets are "
                 "lost",
                 "%s has an MTU of %d bytes, but %s on %s has %d", a->interface->name,
                 a->interface->mtu, usual->interface->name,
                 rf_machines_name(&d->machines, usual->rank).text, usual->interface->mtu);
    }
}

static rf_status check_mtus(rf_diagnosis *d)
{
    attachment *all =
        rf_pool_alloc(&d->pool, (size_t)d->machines.count * RF_MAX_INTERFACES, sizeof *all);
    if (!all)
        return RF_ERR_MEMORY;
    attachment *end = all;
    for (int rank = 0; rank < d->machines.count; rank++) {
        const rf_machine *m = &d->machines.at[rank];
        for (size_t i = 0; m->first_on_host == rank && i < m->interfaces.count; i++)
            *end++ = (attachment){ &m->interfaces.at[i], .rank = rank };
    }
    compare_mtus(d, all, end);
    return RF_OK;
}

static rf_status note_dead_links(rf_diagnosis *d, rf_dead_links *links, const char *id,
                                 const char *medium, const char *remedy)
{
    bool *involved = rf_pool_alloc(&d->pool, (size_t)d->machines.count, sizeof *involved);
    if (!involved)
        return RF_ERR_MEMORY;
    for (char text[RF_MESSAGE_SIZE]; rf_dead_links_take(links, &d->machines, text, involved);)
        for (int rank = 0; rank < d->machines.count; rank++)
            if (involved[rank])
                note(d, rank, id, remedy, "over %s, %s", medium, text);
    return d->status;
}

rf_status rf_diagnose_mpi_links(rf_diagnosis *d, rf_dead_links *links)
{
    d->knows_only_hosts = true;
    return note_dead_links(
        d, links, "dead-link", "MPI",
        "check the cables, routes, firewalls and MTUs between these hosts; where "
        "hosts have several interfaces, name a working one, as with `-- --mca "
        "btl_tcp_if_include eth0`; then run the doctor again for its other checks");
}

static rf_status check_job_links(rf_diagnosis *d)
{
    for (int rank = 0; d->refusal.status != RF_OK && rank < d->machines.count; rank++)
        note(d, rank, "transport", "mend that, or choose another --transport",
             "a job could not start: %s", d->refusal.message);
    return note_dead_links(d, &d->rdma_links, "rdma-link", "RDMA",
                           "a job would use mpi there; mend the other problems of these ranks, or "
                           "the cause that `rankflow doctor --transport verbs` gives");
}

rf_status rf_diagnose(rf_diagnosis *d)
{
    static void (*const checks[])(rf_diagnosis *, int, const rf_machine *) = {
        check_threads, check_cores, check_blas, check_shared_memory, check_gpus, check_rdma,
    };
    for (size_t i = 0; i < RF_LENGTH(checks); i++)
        for (int rank = 0; rank < d->machines.count; rank++)
            checks[i](d, rank, &d->machines.at[rank]);
    RF_TRY(check_differences(d));
    RF_TRY(check_mtus(d));
    return check_job_links(d);
}

void rf_diagnosis_release(rf_diagnosis *d)
{
    free(d->machines.at);
    rf_dead_links_release(&d->rdma_links);
    free(d->problems.at);
    rf_pool_release(&d->pool);
}
