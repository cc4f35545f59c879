#include "transport/heap.h"

#include <fcntl.h>
#include <pthread.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <unistd.h>

#include "base/gaps.h"
#include "base/memory.h"

#define FIRST_WINDOW ((size_t)16 << 20)
#define HEADER RF_ALIGNMENT            /* before each block, with its size */
#define KEPT_BYTES ((size_t)256 << 10) /* the pages of smaller blocks are not given back */

/* ---- Views ---- */

char *rf_heap_view_reach(rf_heap_view *view, size_t end)
{
    size_t i = 0;
    while (i + 1 < RF_HEAP_WINDOWS && FIRST_WINDOW << i < end)
        i++;
    for (size_t larger = i; larger < RF_HEAP_WINDOWS; larger++)
        if (view->windows[larger])
            return view->windows[larger];
    void *window = mmap(NULL, FIRST_WINDOW << i, PROT_READ | PROT_WRITE, MAP_SHARED, view->file, 0);
    if (window == MAP_FAILED) {
        (void)rf_error_errno(RF_ERR_MEMORY, "cannot map %zu bytes of shared memory", end);
        return NULL;
    }
    return view->windows[i] = window;
}

void rf_heap_view_release(rf_heap_view *view)
{
    for (size_t i = 0; i < RF_HEAP_WINDOWS; i++)
        rf_shared_unmap(view->windows[i], FIRST_WINDOW << i);
    close(view->file);
}

/* ---- Our own ---- */

static struct {
    pthread_mutex_t lock;
    rf_shared_name name;
    rf_heap_view view;
    rf_gaps gaps;
    size_t gap_capacity, n_blocks, file_bytes;
} heap = { .lock = PTHREAD_MUTEX_INITIALIZER };

/* The kernel counts the heap as a file, and the other ranks' heaps as our addresses. */
static rf_status check_limits(void)
{
    struct rlimit files = { .rlim_cur = RLIM_INFINITY }, addresses = files;
    getrlimit(RLIMIT_FSIZE, &files);
    getrlimit(RLIMIT_AS, &addresses);
    if (files.rlim_cur == RLIM_INFINITY && addresses.rlim_cur == RLIM_INFINITY)
        return RF_OK;
    return rf_error(RF_ERR_UNSUPPORTED, "`ulimit %s` would limit its shared memory",
                    files.rlim_cur != RLIM_INFINITY ? "-f" : "-v");
}

rf_status rf_heap_open(rf_shared_name *name)
{
    RF_TRY(check_limits());
    pthread_mutex_lock(&heap.lock);
    if (!heap.name.pid)
        heap.view.file = rf_shared_create_file(&heap.name);
    *name = heap.name;
    pthread_mutex_unlock(&heap.lock);
    return name->pid ? RF_OK : rf_error_errno(RF_ERR_UNSUPPORTED, "it cannot make shared memory");
}

static char *take(size_t bytes)
{
    if (!rf_reserve(&heap.gaps.at, &heap.gap_capacity, heap.n_blocks + 2, sizeof(rf_gap)))
        return NULL;
    size_t offset = rf_gaps_take(&heap.gaps, bytes), end = offset + bytes;
    char *window = rf_heap_view_reach(&heap.view, end);
    if (window && end > heap.file_bytes && ftruncate(heap.view.file, (off_t)end) != 0) {
        (void)rf_error_errno(RF_ERR_MEMORY, "cannot have %zu bytes of shared memory", end);
        window = NULL;
    }
    if (!window) {
        rf_gaps_give_back(&heap.gaps, (rf_gap){ offset, bytes });
        return NULL;
    }
    heap.file_bytes = RF_MAX(heap.file_bytes, end);
    heap.n_blocks++;
    *(size_t *)(window + offset) = bytes;
    return window + offset + HEADER;
}

void *rf_heap_alloc(size_t bytes)
{
    /* The kernel refuses private memory that it could never give, but not shared memory. */
    void *probe = bytes > FIRST_WINDOW ? rf_alloc_buffer(bytes) : NULL;
    if (bytes > FIRST_WINDOW && !probe)
        return NULL;
    free(probe);
    pthread_mutex_lock(&heap.lock);
    char *block = take(HEADER + rf_align(RF_MAX(bytes, 1)));
    pthread_mutex_unlock(&heap.lock);
    return block;
}

void rf_heap_free(void *block)
{
    size_t offset = 0;
    if (!rf_heap_locate(block, &offset))
        return;
    rf_gap freed = { offset - HEADER, *(const size_t *)((char *)block - HEADER) };
    if (freed.bytes > KEPT_BYTES) /* a page that it shares is only zeroed in part */
        (void)fallocate(heap.view.file, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE,
                        (off_t)freed.offset, (off_t)freed.bytes);
    pthread_mutex_lock(&heap.lock);
    rf_gaps_give_back(&heap.gaps, freed);
    heap.n_blocks--;
    pthread_mutex_unlock(&heap.lock);
}

bool rf_heap_locate(const void *data, size_t *offset)
{
    bool found = false;
    pthread_mutex_lock(&heap.lock);
    for (size_t i = 0; !found && i < RF_HEAP_WINDOWS; i++) {
        *offset = (uintptr_t)data - (uintptr_t)heap.view.windows[i];
        found = heap.view.windows[i] && *offset < FIRST_WINDOW << i;
    }
    pthread_mutex_unlock(&heap.lock);
    return found;
}
