/* Numbers ids in the order of their first appearance, with a hash table in a kernel's scratch. */
#ifndef RF_KERNELS_CPU_INDEX_ID_MAP_H
#define RF_KERNELS_CPU_INDEX_ID_MAP_H

#include <stdint.h>
#include <string.h>

typedef struct rf_id_map {
    size_t count;  /* of the distinct ids so far */
    int64_t *ids;  /* by number, with room for one more */
    size_t *slots; /* 0, or an id's number plus 1 */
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

/* `most` distinct ids fill them at most half. */
static inline size_t rf_id_map_slots(size_t most)
{
    size_t slots = 1;
    while (slots < 2 * most)
        slots *= 2;
    return slots;
}

static inline size_t rf_id_map_bytes(size_t most)
{
    return (most + 1) * sizeof(int64_t) + rf_id_map_slots(most) * sizeof(size_t);
}

static inline rf_id_map rf_id_map_empty(void *scratch, size_t most)
{
    int64_t *ids = scratch;
    size_t slots = rf_id_map_slots(most);
    return (rf_id_map){ 0, ids, memset(ids + most + 1, 0, slots * sizeof(size_t)), slots - 1 };
}

/* A new id gets the next number. No CPU can predict which ids are new, so nothing branches on that:
 * the id is listed in any case, and an empty slot then counts as one that holds it. */
static inline size_t rf_id_map_number(rf_id_map *map, int64_t id)
{
    size_t next = map->count;
    map->ids[next] = id;
    for (size_t at = rf_id_hash(id) & map->mask;; at = (at + 1) & map->mask) {
        size_t is_empty = !map->slots[at], number = map->slots[at] - 1 + (-is_empty & (next + 1));
        if (map->ids[number] == id) {
            map->slots[at] = number + 1;
            map->count = next + is_empty;
            return number;
        }
    }
}

#endif
