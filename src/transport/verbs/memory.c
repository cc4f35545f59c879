#ifdef RF_HAVE_VERBS
#include "transport/verbs/memory.h"

#include <errno.h>
#include <sys/resource.h>
#include <unistd.h>

#include "base/memory.h"

#define USEFUL_LOCK_LIMIT ((size_t)128 << 20) /* above the usual defaults, 64 KiB to 64 MiB */

static bool can_take(const rf_verbs_region *r, uintptr_t start, uintptr_t end)
{
    if (r->keys)
        return (uintptr_t)r->start <= start && end <= (uintptr_t)r->end;
    return (uintptr_t)r->start < end && start < (uintptr_t)r->end;
}

rf_status rf_verbs_claim(rf_verbs_memory *memory, void *data, size_t bytes, int access,
                         rf_verbs_region **out)
{
    char *start = data, *end = start + bytes;
    rf_verbs_region *r = memory->regions;
    while (r && (r->access != access || !can_take(r, (uintptr_t)start, (uintptr_t)end)))
        r = r->next;
    if (!r) {
        r = rf_alloc(1, sizeof *r);
        if (!r)
            return RF_ERR_MEMORY;
        *r = (rf_verbs_region){ memory->regions, start, end, .access = access };
        memory->regions = r;
    }
    r->start = RF_MIN(r->start, start);
    r->end = RF_MAX(r->end, end);
    r->users++;
    *out = r;
    return RF_OK;
}

void rf_verbs_unclaim(rf_verbs_memory *memory, rf_verbs_region *region)
{
    if (!region || --region->users)
        return;
    rf_verbs_region **link = &memory->regions;
    while (*link != region)
        link = &(*link)->next;
    *link = region->next;
    if (region->keys)
        ibv_dereg_mr(region->keys);
    free(region);
}

/* As the kernel counts: whole pages, and again for each region that touches them. */
static size_t locked_bytes(const rf_verbs_memory *memory)
{
    size_t page = (size_t)sysconf(_SC_PAGESIZE), pages = 0;
    for (const rf_verbs_region *r = memory->regions; r; r = r->next)
        pages += ((uintptr_t)r->end + page - 1) / page - (uintptr_t)r->start / page;
    return pages * page;
}

rf_status rf_verbs_register(const rf_verbs_memory *memory, rf_verbs_region *region)
{
    if (!region || region->keys)
        return RF_OK;
    /* We learn of data only from completions, which relaxed ordering keeps behind it. */
    region->keys = ibv_reg_mr(memory->domain, region->start, (size_t)(region->end - region->start),
                              (unsigned)region->access | IBV_ACCESS_RELAXED_ORDERING);
    if (region->keys)
        return RF_OK;
    int error = errno;
    return rf_verbs_error(error, "register memory", locked_bytes(memory));
}

/* The limit does not bind a privileged process, so this tries to pass it. */
rf_status rf_verbs_check_lock_limit(const rf_verbs_memory *memory)
{
    struct rlimit limit;
    if (getrlimit(RLIMIT_MEMLOCK, &limit) != 0 || limit.rlim_cur >= USEFUL_LOCK_LIMIT)
        return RF_OK;
    size_t bytes = (size_t)limit.rlim_cur + 1;
    void *trial = rf_alloc_buffer(bytes);
    if (!trial)
        return RF_ERR_MEMORY;
    struct ibv_mr *keys = ibv_reg_mr(memory->domain, trial, bytes, IBV_ACCESS_LOCAL_WRITE);
    rf_status status = keys ? RF_OK : rf_verbs_error(errno, "register memory", USEFUL_LOCK_LIMIT);
    if (keys)
        ibv_dereg_mr(keys);
    free(trial);
    return status;
}

#endif
