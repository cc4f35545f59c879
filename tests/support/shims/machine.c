/* Makes the libraries report another machine than this one.
 *
 *   FAKE_THREADS=1     MPI grants only MPI_THREAD_SINGLE
 *   FAKE_MPI=TEXT      its version
 *   FAKE_HDF5=1        HDF5 is 1.99.0
 *   FAKE_BLAS=NAME     OpenBLAS's kernels
 *   FAKE_CPUINFO=FILE  stands for /proc/cpuinfo
 *   FAKE_CGROUP=FILE   stands for /proc/self/cgroup
 *   FAKE_RDMA=WORDS    one device, fake0, with a healthy InfiniBand port unless words say: roce,
 *                      down, locked, slow, small-mtu, link-local. `three-ports` adds an equal port
 *                      and a slow one. Without it there is no device. */
#include <dlfcn.h>
#include <errno.h>
#include <mpi.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

int MPI_Query_thread(int *provided)
{
    *provided = MPI_THREAD_SINGLE;
    return getenv("FAKE_THREADS") ? MPI_SUCCESS : PMPI_Query_thread(provided);
}

int MPI_Get_library_version(char *version, int *resultlen)
{
    const char *fake = getenv("FAKE_MPI");
    if (!fake)
        return PMPI_Get_library_version(version, resultlen);
    *resultlen = snprintf(version, MPI_MAX_LIBRARY_VERSION_STRING, "%s", fake);
    return MPI_SUCCESS;
}

int H5get_libversion(unsigned *major, unsigned *minor, unsigned *release)
{
    int (*real)(unsigned *, unsigned *, unsigned *) = dlsym(RTLD_NEXT, __func__);
    if (!getenv("FAKE_HDF5"))
        return real(major, minor, release);
    *major = 1, *minor = 99, *release = 0;
    return 0;
}

char *openblas_get_corename(void)
{
    char *(*real)(void) = dlsym(RTLD_NEXT, __func__);
    return getenv("FAKE_BLAS") ? getenv("FAKE_BLAS") : real();
}

FILE *fopen(const char *path, const char *mode)
{
    FILE *(*real)(const char *, const char *) = dlsym(RTLD_NEXT, __func__);
    const char *fake = strcmp(path, "/proc/cpuinfo") == 0       ? getenv("FAKE_CPUINFO")
                       : strcmp(path, "/proc/self/cgroup") == 0 ? getenv("FAKE_CGROUP")
                                                                : NULL;
    return real(fake ? fake : path, mode);
}

#ifdef RF_HAVE_VERBS
#include <infiniband/verbs.h>
#undef ibv_query_port

static struct ibv_device fake_device = { .transport_type = IBV_TRANSPORT_IB, .name = "fake0" };
static struct ibv_context fake_context = { .device = &fake_device };

static bool is(const char *word)
{
    const char *words = getenv("FAKE_RDMA");
    return words && strstr(words, word);
}

struct ibv_device **ibv_get_device_list(int *num_devices)
{
    static struct ibv_device *list[] = { &fake_device, NULL };
    if (num_devices)
        *num_devices = is("");
    return list + !is("");
}

void ibv_free_device_list(struct ibv_device **list)
{
    (void)list;
}

struct ibv_context *ibv_open_device(struct ibv_device *device)
{
    (void)device;
    errno = EACCES;
    return is("locked") ? NULL : &fake_context;
}

int ibv_close_device(struct ibv_context *context)
{
    (void)context;
    return 0;
}

int ibv_query_device(struct ibv_context *context, struct ibv_device_attr *device_attr)
{
    (void)context;
    *device_attr = (struct ibv_device_attr){ .phys_port_cnt = is("three-ports") ? 3 : 1 };
    return 0;
}

int ibv_query_port(struct ibv_context *context, uint8_t port_num,
                   struct _compat_ibv_port_attr *port_attr)
{
    (void)context;
    *(struct ibv_port_attr *)port_attr = (struct ibv_port_attr){
        .state = is("down") ? IBV_PORT_DOWN : IBV_PORT_ACTIVE,
        .max_mtu = IBV_MTU_4096,
        .active_mtu = is("small-mtu") ? IBV_MTU_1024 : IBV_MTU_4096,
        .gid_tbl_len = 1,
        .lid = 7,
        .active_width = is("slow") || port_num == 3 ? 1 : 2, /* one lane, or four */
        .active_speed = 32,                                  /* of 25 Gb/s */
        .link_layer = is("roce") ? IBV_LINK_LAYER_ETHERNET : IBV_LINK_LAYER_INFINIBAND,
    };
    return 0;
}

int _ibv_query_gid_ex(struct ibv_context *context, uint32_t port_num, uint32_t gid_index,
                      struct ibv_gid_entry *entry, uint32_t flags, size_t entry_size)
{
    (void)context, (void)port_num, (void)gid_index, (void)flags, (void)entry_size;
    static const union ibv_gid local = { { 0xfe, 0x80, [15] = 1 } };
    static const union ibv_gid routed = { { [10] = 0xff, 0xff, 192, 0, 2, 1 } };
    *entry = (struct ibv_gid_entry){
        .gid = is("roce") && !is("link-local") ? routed : local,
        .gid_type = is("roce") ? IBV_GID_TYPE_ROCE_V2 : IBV_GID_TYPE_IB,
    };
    return 0;
}
#endif
