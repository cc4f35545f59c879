/* Registered memory. Buffers that overlap share a region, which lives as long as any of them and
 * covers no other byte. So it never outlasts its memory, as a cache of registrations could.
 *
 * A region is registered when it is first used. By then a plan has claimed all of its buffers,
 * so each is pinned once, and a limit that is too low can be reported with the whole need. */
#ifndef RF_TRANSPORT_VERBS_MEMORY_H
#define RF_TRANSPORT_VERBS_MEMORY_H

#include "transport/verbs/device.h"

typedef struct rf_verbs_region {
    struct rf_verbs_region *next;
    char *start, *end;
    int access;
    size_t users;
    struct ibv_mr *keys; /* NULL until it is registered */
} rf_verbs_region;

typedef struct rf_verbs_memory {
    struct ibv_pd *domain;
    rf_verbs_region *regions;
} rf_verbs_memory;

/* `access` is as for ibv_reg_mr(); `bytes` is not 0. */
rf_status rf_verbs_claim(rf_verbs_memory *memory, void *data, size_t bytes, int access,
                         rf_verbs_region **out);
void rf_verbs_unclaim(rf_verbs_memory *memory, rf_verbs_region *region); /* NULL is harmless */

/* Does nothing if the region is registered already, or NULL. */
rf_status rf_verbs_register(const rf_verbs_memory *memory, rf_verbs_region *region);

/* Refuses a limit on locked memory that few plans would fit into, as when nobody has raised it. */
rf_status rf_verbs_check_lock_limit(const rf_verbs_memory *memory);

#endif
