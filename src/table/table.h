/* One rank's shard of an embedding table, or of an optimizer's state for one.
 *
 * A row lies at a slot. In a fixed table that is its number within the shard. A key table has an
 * index from keys to slots, which the optimizer's state shares: each of its variables is a further
 * column of the table that owns the keys.
 *
 * Threads: the variable store's lock guards all but creation, which touches no other table. */
#ifndef RF_TABLE_TABLE_H
#define RF_TABLE_TABLE_H

#include "table/form.h"
#include "table/key_index.h"
#include "tensor/tensor.h"

/* What has happened to the rows since a save. */
typedef struct rf_table_changes {
    int64_t baseline;    /* the number that that save goes by; 0 if nothing is tracked */
    rf_reserved marks;   /* a bit for each slot */
    rf_reserved removed; /* keys */
    size_t n_removed;
} rf_table_changes;

typedef struct rf_table rf_table;
struct rf_table {
    rf_table_form form;
    rf_tensor whole;         /* with no data. A key table's first axis counts its buckets */
    rf_strided_rows place;   /* this shard's part of that axis */
    size_t width, row_bytes; /* of a row, as it is stored */
    char *rows;              /* by slot */
    int64_t steps;           /* that have trained an opaque table */

    rf_table *owner;          /* itself, unless it is a column */
    rf_table *next_column;    /* from the owner on */
    rf_table_changes changes; /* of an owner, for all of its columns */

    /* Of a key table. */
    rf_reserved space; /* for `rows` */
    rf_key_index index;
    rf_table *sightings; /* an int32 for each key that waits for admission; or NULL */
};

/* `owner` is NULL but for a column. Its rows have no values yet. */
rf_status rf_table_create(const rf_table_form *form, const rf_tensor *whole, rf_strided_rows place,
                          rf_table *owner, rf_table **out);
void rf_table_destroy(rf_table *table);

/* Before all rows are set anew. Takes away a key table's keys, or gives a column's rows their first
 * values. Only from then on does a column grow with its owner. */
rf_status rf_table_reset(rf_table *table);

size_t rf_table_count(const rf_table *table); /* of rows */

/* ---- Rows ---- */

static inline void *rf_table_row(const rf_table *table, int64_t slot)
{
    return table->rows + (size_t)slot * table->row_bytes;
}

/* The slots of the ids from `first` on, or RF_NO_SLOT. A fixed table's ids must be in range. */
void rf_table_find(const rf_table *table, const rf_tensor *ids, size_t first, size_t count,
                   int64_t *slots);

/* These two take a row in the dtype of `whole`. bfloat16 is rounded to the nearest. */
void rf_table_get(const rf_table *table, int64_t slot, void *row);
void rf_table_set(rf_table *table, int64_t slot, const void *row);

/* The row that a key starts with, in the dtype of `whole`. */
void rf_table_first_row(const rf_table *table, int64_t key, void *row);

/* Gives a new key a slot, and a first row in every column. */
rf_status rf_table_add(rf_table *table, int64_t key, int64_t last_seen, int64_t *slot);
void rf_table_remove(rf_table *table, int64_t slot);

/* ---- Changes ---- */

static inline void rf_table_mark(const rf_table *table, int64_t slot)
{
    const rf_table_changes *changes = &table->owner->changes;
    if (changes->baseline)
        ((uint8_t *)changes->marks.data)[slot / 8] |= (uint8_t)(1U << slot % 8);
}

/* For a write that may have reached any row. */
static inline void rf_table_lose_track(const rf_table *table)
{
    table->owner->changes.baseline = 0;
}

/* From now on, an owner's changes are those since `baseline`. */
void rf_table_track(rf_table *table, int64_t baseline);

#endif
