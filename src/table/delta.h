/* The rows of a table that a save is to write, in the order of their keys. A fixed table's keys are
 * the numbers of its rows. The table must not change meanwhile. */
#ifndef RF_TABLE_DELTA_H
#define RF_TABLE_DELTA_H

#include "table/table.h"

typedef struct rf_keyed_slot {
    int64_t key, slot;
} rf_keyed_slot;

typedef struct rf_table_delta {
    const rf_table *table;
    bool is_all;
    size_t count;
    rf_keyed_slot *sorted;  /* of a key table */
    const int64_t *removed; /* the keys that have lost their rows, ascending */
    size_t n_removed;
} rf_table_delta;

/* Whether a save can add to the one that goes by `baseline`. A key table that has lost track
 * cannot, since it does not know which keys have gone. */
bool rf_table_can_add_to(const rf_table *table, int64_t baseline);

/* An owner's changes since `baseline`, or all of its rows for 0. Release it even after a failure.
 */
rf_status rf_table_delta_open(rf_table *table, int64_t baseline, rf_table_delta *delta);
void rf_table_delta_release(rf_table_delta *delta);

/* Gives the next of its `count` rows. *cursor starts at 0. */
rf_keyed_slot rf_table_delta_next(const rf_table_delta *delta, size_t *cursor);

#endif
