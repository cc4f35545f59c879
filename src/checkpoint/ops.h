/* The ops that save and restore the shards of one task, on the rank that holds them. */
#ifndef RF_CHECKPOINT_OPS_H
#define RF_CHECKPOINT_OPS_H

#include "base/file.h"
#include "graph/graph.h"

/* A path is fed as all the bytes of an rf_path, so that one plan serves every path. */
#define RF_PATH_SHAPE RF_SHAPE(sizeof(rf_path))

/* For a rank that is to write in `folder`, which another has made. */
rf_status rf_draft_check_visible(const char *folder);

/* As an attribute: each is followed by a space. NULL without memory. */
const char *rf_join_datasets(rf_pool *pool, const char *const *datasets, size_t count);

/* Shards of variables that are on one task. */
typedef struct rf_shard_list {
    const rf_value *shards;
    const char *const *datasets; /* as in rf_stored_tensor */
    const int64_t *first_rows, *strides;
    size_t count;
} rf_shard_list;

/* Writes the shard file `number` in `folder`, and yields its rf_digest as int64[2]. */
rf_value rf_save_shards(rf_graph *g, const rf_shard_list *list, rf_value folder, size_t number,
                        bool require_finite);

/* A node that sets the shards from what is at `path`, by their names in whichever group. */
rf_value rf_restore_shards(rf_graph *g, const rf_shard_list *list, rf_value path);

#endif
