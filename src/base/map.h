/* A hash map from strings to pointers. Empty when zeroed. */
#ifndef RF_BASE_MAP_H
#define RF_BASE_MAP_H

#include "base/memory.h"
#include "base/status.h"

typedef struct rf_map_entry {
    const char *key; /* NULL in a free slot */
    void *value;
} rf_map_entry;

typedef struct rf_map {
    rf_map_entry *slots;
    size_t count, capacity;
} rf_map;

/* NULL if the key is absent. */
void *rf_map_get(const rf_map *map, const char *key);

/* Borrows `key`. Replaces an earlier value. */
rf_status rf_map_put(rf_map *map, const char *key, void *value);

/* The key's value, which the first call makes as `size` zeroed bytes in the pool. NULL without
 * memory, and for a NULL key. */
void *rf_map_record(rf_map *map, rf_pool *pool, const char *key, size_t size);

/* Calls `destroy`, unless that is NULL, on every value. */
void rf_map_release(rf_map *map, void (*destroy)(void *value));

#endif
