/* What a training step does to a table: it looks rows up, admits keys, updates and evicts. */
#ifndef RF_TABLE_STEP_H
#define RF_TABLE_STEP_H

#include "kernels/cpu/elementwise/optimizer_update.h"
#include "table/table.h"

/* Sets a float32 row of `out` for each id, and changes nothing. A key that has no row gives zeros;
 * but with `is_training`, one that its next sighting admits gives the row that it will get. */
void rf_table_look_up(const rf_table *table, const rf_tensor *ids, bool is_training, void *out,
                      int threads);

/* For a table that keeps `sightings`, before the step's update: admits the keys that have now been
 * seen often enough. The result does not depend on their order, or on how calls share them. */
rf_status rf_table_count_sightings(rf_table *table, const rf_tensor *keys);

/* One worker's part of a step's update. */
typedef struct rf_update_share {
    const rf_tensor *ids; /* a vector */
    int64_t *slots;       /* room for one for each id */
    bool is_first, is_last;
} rf_update_share;

/* rf_update_rows(), for an update whose variable and slots are `tables`. Slots that are no tables
 * are NULL there, and have their memory in `update`. A new key gets a row, or is passed over if it
 * waits for admission. The first share counts the step, and the last one evicts. */
rf_status rf_table_update(rf_table *const *tables, size_t n_tables, rf_update update,
                          const rf_update_share *share, int threads);

#endif
