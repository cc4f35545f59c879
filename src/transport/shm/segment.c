#include "transport/shm/segment.h"

#include <fcntl.h>
#include <inttypes.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/text.h"

static rf_short_text label(uint64_t nonce)
{
    rf_short_text out;
    snprintf(out.text, sizeof out.text, "rankflow-%016" PRIx64, nonce);
    return out;
}

static void *map_file(int file, size_t bytes)
{
    void *data = mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
    return data == MAP_FAILED ? NULL : data;
}

int rf_shm_segment_create_file(rf_shm_segment_name *name)
{
    uint64_t nonce = (uint64_t)(rf_now() * 1e9);
    int file = memfd_create(label(nonce).text, MFD_CLOEXEC);
    *name = file < 0 ? (rf_shm_segment_name){ 0 }
                     : (rf_shm_segment_name){ (int)getpid(), file, nonce, 0 };
    return file;
}

void *rf_shm_segment_create(size_t bytes, rf_shm_segment_name *name)
{
    int file = rf_shm_segment_create_file(name);
    if (file < 0)
        return NULL;
    /* Allocated now, so that a shortage is no SIGBUS later. */
    void *data = posix_fallocate(file, 0, (off_t)bytes) == 0 ? map_file(file, bytes) : NULL;
    name->bytes = bytes;
    if (!data) {
        close(file);
        *name = (rf_shm_segment_name){ 0 };
    }
    return data;
}

void rf_shm_segment_withdraw(const rf_shm_segment_name *name)
{
    if (name->pid)
        close(name->file);
}

int rf_shm_segment_open_file(const rf_shm_segment_name *name)
{
    char path[64], target[128] = "";
    snprintf(path, sizeof path, "/proc/%d/fd/%d", name->pid, name->file);
    /* In another container, that pid is somebody else's. */
    if (readlink(path, target, sizeof target - 1) < 0 || !strstr(target, label(name->nonce).text))
        return -1;
    return open(path, O_RDWR | O_CLOEXEC);
}

void *rf_shm_segment_map(const rf_shm_segment_name *name)
{
    int file = rf_shm_segment_open_file(name);
    if (file < 0)
        return NULL;
    void *data = map_file(file, name->bytes);
    close(file);
    return data;
}

void rf_shm_segment_unmap(void *data, size_t bytes)
{
    if (data)
        munmap(data, bytes);
}
