#include "tools/doctor/machine.h"

#include <cblas.h>
#include <dirent.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/statvfs.h>
#include <sys/utsname.h>
#include <unistd.h>

#include "base/file.h"
#include "base/memory.h"
#include "hdf5/file.h"
#include "kernels/cpu/gemm/gemm.h"
#include "plot/plot.h"
#include "transport/mpi/calls.h"

#define SHARED_MEMORY_FOLDER "/dev/shm"

static void survey_cpu(rf_machine *m)
{
    struct utsname system = { 0 };
    uname(&system);
    snprintf(m->system.text, sizeof m->system.text, "%.40s %.64s %.40s", system.sysname,
             system.release, system.machine);
    snprintf(m->cpu.text, sizeof m->cpu.text, "%s", system.machine);
    FILE *facts = fopen("/proc/cpuinfo", "re");
    char line[256];
    while (facts && fgets(line, sizeof line, facts) &&
           sscanf(line, "model name : %150[^\n]", m->cpu.text) != 1)
        continue;
    if (facts)
        fclose(facts);
#ifdef __x86_64__
    if (__builtin_cpu_supports("avx512vl"))
        m->vectors = RF_VECTORS_AVX512;
    else if (__builtin_cpu_supports("avx2"))
        m->vectors = RF_VECTORS_AVX2;
    else if (__builtin_cpu_supports("avx"))
        m->vectors = RF_VECTORS_AVX;
#endif
}

/* The file has a mask in hexadecimal. */
static int count_threads_per_core(void)
{
    FILE *mask = fopen("/sys/devices/system/cpu/cpu0/topology/thread_siblings", "re");
    int threads = 0;
    for (int digit; mask && (digit = getc(mask)) != EOF;)
        threads += __builtin_popcountl(strtoul((char[]){ (char)digit, '\0' }, NULL, 16));
    if (mask)
        fclose(mask);
    return RF_MAX(threads, 1);
}

/* Asked for all cores, the kernel grants those that the rank's control group allows. */
static void survey_cores(rf_machine *m)
{
    m->threads_per_core = count_threads_per_core();
    m->limits = rf_cpu_limits_now();
    m->cores = m->limits.cores;
    memset(&m->usable_cores, 0xFF, sizeof m->usable_cores);
    sched_setaffinity(0, sizeof m->usable_cores, &m->usable_cores);
    sched_getaffinity(0, sizeof m->usable_cores, &m->usable_cores);
    sched_setaffinity(0, sizeof m->cores, &m->cores);
}

static void survey_libraries(rf_machine *m)
{
    snprintf(m->version.text, sizeof m->version.text, "%s", rf_version());
    char mpi[MPI_MAX_LIBRARY_VERSION_STRING] = "";
    int length = 0;
    MPI_Get_library_version(mpi, &length);
    snprintf(m->mpi.text, sizeof m->mpi.text, "%.*s", (int)RF_MIN(strcspn(mpi, ",\n"), 100), mpi);
    for (char *tab = m->mpi.text; (tab = strchr(tab, '\t'));)
        *tab = ' ';
    MPI_Query_thread(&m->mpi_thread_level);

    snprintf(m->blas.text, sizeof m->blas.text, "%s", rf_gemm_description());
    snprintf(m->blas_kernels, sizeof m->blas_kernels, "%s", openblas_get_corename());
    m->blas_is_forced = getenv("OPENBLAS_CORETYPE") != NULL;
    m->hdf5 = rf_hdf5_version();
}

static void survey_memory(rf_machine *m)
{
    struct rlimit limit = { RLIM_INFINITY, RLIM_INFINITY };
    getrlimit(RLIMIT_MEMLOCK, &limit);
    m->locked_memory = limit.rlim_cur == RLIM_INFINITY ? RF_UNLIMITED : limit.rlim_cur;
    struct statvfs space;
    if (access(SHARED_MEMORY_FOLDER, W_OK) != 0 || statvfs(SHARED_MEMORY_FOLDER, &space) != 0)
        return;
    bool has_limit = space.f_blocks != 0;
    m->shared_memory = has_limit ? space.f_blocks * space.f_frsize : RF_UNLIMITED;
    m->free_shared_memory = has_limit ? space.f_bavail * space.f_frsize : RF_UNLIMITED;
}

static void read_firmware(const char *devices, const char *device, rf_short_text *out)
{
    rf_path path;
    if (rf_path_format(&path, "%s/%s/fw_ver", devices, device) != RF_OK)
        return;
    FILE *file = fopen(path.text, "re");
    if (file && fgets(out->text, sizeof out->text, file))
        out->text[strcspn(out->text, "\n")] = '\0';
    if (file)
        fclose(file);
}

static void survey_rdma(rf_machine *m)
{
    m->has_verbs = rf_rdma_survey(&m->ports) == RF_OK;
    const char *sysfs = getenv("SYSFS_PATH"); /* as in libibverbs */
    rf_path path;
    if (rf_path_format(&path, "%s/class/infiniband", sysfs ? sysfs : "/sys") != RF_OK)
        return;
    for (size_t i = 0; i < m->ports.count; i++)
        read_firmware(path.text, m->ports.at[i].device, &m->firmware[i]);
    DIR *folder = opendir(path.text);
    for (const struct dirent *entry; folder && (entry = readdir(folder));)
        if (entry->d_name[0] != '.')
            snprintf(m->kernel_rdma_device, sizeof m->kernel_rdma_device, "%.63s", entry->d_name);
    if (folder)
        closedir(folder);
}

void rf_machine_survey(rf_machine *m)
{
    memset(m, 0, sizeof *m);
    gethostname(m->host, sizeof m->host - 1);
    survey_cpu(m);
    survey_cores(m);
    survey_libraries(m);
    survey_memory(m);
    rf_interfaces_survey(&m->interfaces);
    survey_rdma(m);
}

rf_status rf_machines_gather(const rf_machine *own, double timeout, rf_machines *out)
{
    int rank = 0, size = 1;
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    rf_machine *all = rf_alloc((size_t)size, sizeof *all);
    if (!all)
        return RF_ERR_MEMORY;
    all[rank] = *own;
    *out = (rf_machines){ all, size };
    RF_TRY(rf_mpi_share(MPI_COMM_WORLD, all, sizeof *all, timeout));
    rf_machines_group_by_host(out);
    return RF_OK;
}

void rf_machines_group_by_host(rf_machines *machines)
{
    for (rf_machine *m = machines->at; m < machines->at + machines->count; m++)
        while (strcmp(machines->at[m->first_on_host].host, m->host) != 0)
            m->first_on_host++;
}

int rf_machines_count_hosts(const rf_machines *machines)
{
    int hosts = 0;
    for (int rank = 0; rank < machines->count; rank++)
        hosts += machines->at[rank].first_on_host == rank;
    return hosts;
}

/* ---- As text ---- */

rf_short_text rf_machines_name(const rf_machines *machines, int rank)
{
    rf_short_text out;
    snprintf(out.text, sizeof out.text, "rank %d (%.128s)", rank,
             rf_label(machines->at[rank].host, false, 128).text);
    return out;
}

rf_short_text rf_cores_text(const cpu_set_t *cores)
{
    rf_short_text out = { "" };
    size_t length = 0;
    for (size_t first = 0, last = 0; first < CPU_SETSIZE; first = ++last) {
        if (!CPU_ISSET(first, cores))
            continue;
        while (last + 1 < CPU_SETSIZE && CPU_ISSET(last + 1, cores))
            last++;
        char *end = out.text + length;
        size_t room = sizeof out.text - length;
        if (room < sizeof ",1000-1001,...") {
            snprintf(end, room, ",...");
            break;
        }
        const char *comma = length ? "," : "";
        length += (size_t)(last > first ? snprintf(end, room, "%s%zu-%zu", comma, first, last)
                                        : snprintf(end, room, "%s%zu", comma, first));
    }
    return out;
}

const char *rf_thread_level_name(int level)
{
    if (level == MPI_THREAD_MULTIPLE || level == MPI_THREAD_SERIALIZED)
        return level == MPI_THREAD_MULTIPLE ? "MPI_THREAD_MULTIPLE" : "MPI_THREAD_SERIALIZED";
    return level == MPI_THREAD_FUNNELED ? "MPI_THREAD_FUNNELED" : "MPI_THREAD_SINGLE";
}

const char *rf_link_layer_name(rf_link_layer link)
{
    return link == RF_LINK_INFINIBAND ? "InfiniBand" : link == RF_LINK_ROCE ? "RoCE" : "other";
}
