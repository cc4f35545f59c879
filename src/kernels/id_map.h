/* A hash table from ids to numbers, in a kernel's scratch memory. */
#ifndef RF_KERNELS_ID_MAP_H
#define RF_KERNELS_ID_MAP_H

#include <stdint.h>
#include <string.h>

#define RF_ID_IS_NEW (-1)

typedef struct rf_id_entry {
    int64_t id, number;
} rf_id_entry;

typedef struct rf_id_map {
    rf_id_entry *entries;
    size_t mask;
} rf_id_map;

/* The first output of the generator SplitMix64, seeded with `id`. Stored models depend on it. */
static inline uint64_t rf_id_hash(int64_t id)
{
    uint64_t bits = (uint64_t)id + 0x9E3779B97F4A7C15U;
    bits = (bits ^ bits >> 30) * 0xBF58476D1CE4E5B9U;
    bits = (bits ^ bits >> 27) * 0x94D049BB133111EBU;
    return bits ^ bits >> 31;
}

/* For up to `count` ids, which fill it at most half. */
static inline size_t rf_id_map_bytes(size_t count)
{
    size_t entries = 1;
    while (entries < 2 * count)
        entries *= 2;
    return entries * sizeof(rf_id_entry);
}

static inline rf_id_map rf_id_map_empty(void *scratch, size_t count)
{
    size_t bytes = rf_id_map_bytes(count);
    return (rf_id_map){ memset(scratch, RF_ID_IS_NEW, bytes), bytes / sizeof(rf_id_entry) - 1 };
}

/* Where the id's number is kept. If that holds RF_ID_IS_NEW, the caller must set it. */
static inline int64_t *rf_id_map_find(rf_id_map map, int64_t id)
{
    size_t at = rf_id_hash(id) & map.mask;
    while (map.entries[at].number != RF_ID_IS_NEW && map.entries[at].id != id)
        at = (at + 1) & map.mask;
    map.entries[at].id = id;
    return &map.entries[at].number;
}

#endif
