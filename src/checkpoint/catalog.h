/* What a saver stores, under names that one HDF5 file can hold together. Empty when zeroed. */
#ifndef RF_CHECKPOINT_CATALOG_H
#define RF_CHECKPOINT_CATALOG_H

#include "base/map.h"
#include "checkpoint/format.h"
#include "rankflow/checkpoint.h"

typedef struct rf_catalog {
    rf_stored_tensor *tensors; /* one per variable */
    size_t n_tensors;
    RF_VECTOR(rf_note) notes; /* owns the texts */
    rf_map claims;            /* dataset or group -> the first dataset at or below it */
    rf_pool pool;
} rf_catalog;

/* Once. Options that list no variables get the graph's global ones. */
rf_status rf_catalog_add_variables(rf_catalog *catalog, rf_graph *g, rf_saver_options *options);

/* Adds it, or replaces one of its kind with its key. Takes over note.text if it succeeds. */
rf_status rf_catalog_set_note(rf_catalog *catalog, rf_note note);

void rf_catalog_release(rf_catalog *catalog);

#endif
