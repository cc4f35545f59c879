#include "table/delta.h"

bool rf_table_can_add_to(const rf_table *table, int64_t baseline)
{
    table = table->owner;
    return !table->form.is_keyed ||
           (table->changes.baseline == baseline &&
            (!table->sightings || rf_table_can_add_to(table->sightings, baseline)));
}

static bool has_changed(const rf_table_delta *delta, size_t slot)
{
    const rf_table *table = delta->table;
    if (!delta->is_all && !(((const uint8_t *)table->changes.marks.data)[slot / 8] >> slot % 8 & 1))
        return false;
    return !table->form.is_keyed || rf_key_entry_at(&table->index, (int64_t)slot)->last_seen >= 0;
}

/* Quicksort, since qsort() would take as much memory again. The keys are distinct. */
static void sort_by_key(rf_keyed_slot *rows, size_t count)
{
    while (count > 1) {
        int64_t pivot = rows[rf_id_hash((int64_t)count) % (count - 1)].key;
        size_t low = 0, high = count - 1;
        for (;; low++, high--) {
            while (rows[low].key < pivot)
                low++;
            while (rows[high].key > pivot)
                high--;
            if (low >= high)
                break;
            rf_keyed_slot swapped = rows[low];
            rows[low] = rows[high];
            rows[high] = swapped;
        }
        size_t n_low = high + 1;
        bool is_low_smaller = n_low < count - n_low; /* which bounds the recursion */
        sort_by_key(is_low_smaller ? rows : rows + n_low, is_low_smaller ? n_low : count - n_low);
        rows += is_low_smaller ? n_low : 0;
        count = is_low_smaller ? count - n_low : n_low;
    }
}

static int compare_keys(const void *a, const void *b)
{
    int64_t x = *(const int64_t *)a, y = *(const int64_t *)b;
    return (x > y) - (x < y);
}

/* A key may have gone several times, or have come back. */
static void tidy_removed(rf_table *table)
{
    int64_t *keys = table->changes.removed.data;
    size_t kept = 0;
    if (keys)
        qsort(keys, table->changes.n_removed, sizeof *keys, compare_keys);
    for (size_t i = 0; keys && i < table->changes.n_removed; i++)
        if ((!kept || keys[kept - 1] != keys[i]) &&
            rf_key_find(&table->index, keys[i]) == RF_NO_SLOT)
            keys[kept++] = keys[i];
    table->changes.n_removed = kept;
}

rf_status rf_table_delta_open(rf_table *table, int64_t baseline, rf_table_delta *delta)
{
    *delta = (rf_table_delta){ table, .is_all = !baseline || table->changes.baseline != baseline };
    size_t n_slots = table->form.is_keyed ? table->index.n_slots : (size_t)table->place.count;
    for (size_t slot = 0; slot < n_slots; slot++)
        delta->count += has_changed(delta, slot);
    if (!table->form.is_keyed)
        return RF_OK;

    rf_keyed_slot *next = delta->sorted = rf_alloc(delta->count, sizeof *next);
    if (!next)
        return RF_ERR_MEMORY;
    for (int64_t slot = 0; slot < (int64_t)n_slots; slot++)
        if (has_changed(delta, (size_t)slot))
            *next++ = (rf_keyed_slot){ rf_key_entry_at(&table->index, slot)->key, slot };
    sort_by_key(delta->sorted, delta->count);
    if (!delta->is_all) {
        tidy_removed(table);
        delta->removed = table->changes.removed.data;
        delta->n_removed = table->changes.n_removed;
    }
    return RF_OK;
}

void rf_table_delta_release(rf_table_delta *delta)
{
    free(delta->sorted);
}

rf_keyed_slot rf_table_delta_next(const rf_table_delta *delta, size_t *cursor)
{
    if (delta->sorted)
        return delta->sorted[(*cursor)++];
    while (!has_changed(delta, *cursor))
        ++*cursor;
    int64_t slot = (int64_t)(*cursor)++;
    return (rf_keyed_slot){ delta->table->place.first + slot * delta->table->place.stride, slot };
}
