#include "base/map.h"

#include <string.h>

/* Each slot's hash follows the slots, and is 0 if it is free. So a search in a large map, whose
 * keys are out of the cache, reads no key but the one that it finds. */
static uint32_t *hashes_of(const rf_map *map)
{
    return (uint32_t *)(map->slots + map->capacity);
}

/* FNV-1a, but never 0. */
static uint32_t hash_of(const char *key)
{
    uint64_t hash = 14695981039346656037U;
    for (const char *c = key; *c; c++)
        hash = (hash ^ (unsigned char)*c) * 1099511628211U;
    return (uint32_t)(hash ^ (hash >> 32)) | 1U << 31;
}

/* The key's slot, or the free one where it belongs, by linear probing. */
static size_t find_slot(const rf_map *map, const char *key, uint32_t hash)
{
    const uint32_t *hashes = hashes_of(map);
    size_t mask = map->capacity - 1, i = hash & mask;
    while (hashes[i] && (hashes[i] != hash || strcmp(map->slots[i].key, key) != 0))
        i = (i + 1) & mask;
    return i;
}

static void place(rf_map *map, rf_map_entry entry, uint32_t hash)
{
    size_t i = find_slot(map, entry.key, hash);
    map->count += !hashes_of(map)[i];
    map->slots[i] = entry;
    hashes_of(map)[i] = hash;
}

static rf_status grow(rf_map *map)
{
    rf_map grown = { .capacity = RF_MAX(map->capacity * 2, 16) };
    grown.slots = rf_alloc(grown.capacity, sizeof *grown.slots + sizeof(uint32_t));
    if (!grown.slots)
        return RF_ERR_MEMORY;
    for (size_t i = 0; i < map->capacity; i++)
        if (map->slots[i].key)
            place(&grown, map->slots[i], hashes_of(map)[i]);
    free(map->slots);
    *map = grown;
    return RF_OK;
}

void *rf_map_get(const rf_map *map, const char *key)
{
    if (!map->count)
        return NULL;
    size_t i = find_slot(map, key, hash_of(key));
    return hashes_of(map)[i] ? map->slots[i].value : NULL;
}

rf_status rf_map_put(rf_map *map, const char *key, void *value)
{
    if (2 * map->count >= map->capacity)
        RF_TRY(grow(map));
    place(map, (rf_map_entry){ key, value }, hash_of(key));
    return RF_OK;
}

void *rf_map_record(rf_map *map, rf_pool *pool, const char *key, size_t size)
{
    void *found = key ? rf_map_get(map, key) : NULL;
    if (found || !key)
        return found;
    found = rf_pool_alloc(pool, 1, size);
    return found && rf_map_put(map, key, found) == RF_OK ? found : NULL;
}

void rf_map_release(rf_map *map, void (*destroy)(void *value))
{
    for (size_t i = 0; destroy && i < map->capacity; i++)
        if (map->slots[i].key)
            destroy(map->slots[i].value);
    free(map->slots);
    *map = (rf_map){ 0 };
}
