#include "base/map.h"

#include <string.h>

#include "base/memory.h"

/* The key's slot, or the free one where it belongs. FNV-1a, with linear probing. */
static rf_map_entry *find_slot(const rf_map *map, const char *key)
{
    uint64_t hash = 14695981039346656037U;
    for (const char *c = key; *c; c++)
        hash = (hash ^ (unsigned char)*c) * 1099511628211U;
    size_t mask = map->capacity - 1, i = (hash ^ (hash >> 32)) & mask;
    while (map->slots[i].key && strcmp(map->slots[i].key, key) != 0)
        i = (i + 1) & mask;
    return &map->slots[i];
}

static rf_status grow(rf_map *map)
{
    rf_map grown = { .count = map->count, .capacity = RF_MAX(map->capacity * 2, 16) };
    grown.slots = rf_alloc(grown.capacity, sizeof *grown.slots);
    if (!grown.slots)
        return RF_ERR_MEMORY;
    for (size_t i = 0; i < map->capacity; i++)
        if (map->slots[i].key)
            *find_slot(&grown, map->slots[i].key) = map->slots[i];
    free(map->slots);
    *map = grown;
    return RF_OK;
}

void *rf_map_get(const rf_map *map, const char *key)
{
    return map->count ? find_slot(map, key)->value : NULL;
}

rf_status rf_map_put(rf_map *map, const char *key, void *value)
{
    if (2 * map->count >= map->capacity)
        RF_TRY(grow(map));
    rf_map_entry *slot = find_slot(map, key);
    map->count += !slot->key;
    *slot = (rf_map_entry){ key, value };
    return RF_OK;
}

void rf_map_release(rf_map *map, void (*destroy)(void *value))
{
    for (size_t i = 0; destroy && i < map->capacity; i++)
        if (map->slots[i].key)
            destroy(map->slots[i].value);
    free(map->slots);
    *map = (rf_map){ 0 };
}
