/* The two halves of rf_embedding_bag(), for callers that want the rows in between. */
#ifndef RF_OPS_NN_EMBEDDING_H
#define RF_OPS_NN_EMBEDDING_H

#include "rankflow/embedding.h"

/* rf_embedding_lookup(), with zeros for each id that is `padding`. */
rf_value rf_embedding_padded(rf_graph *g, rf_value table, rf_value ids, int64_t padding);

/* Combines those rows along axis 1. */
rf_value rf_embedding_combine(rf_graph *g, rf_value rows, rf_value ids, rf_combiner combiner,
                              int64_t padding);

/* Which of the ids are not `padding`. */
rf_value rf_ids_are_real(rf_graph *g, rf_value ids, int64_t padding);

/* docs/embeddings.md has the exact rules. Each is 0 for no limit. */
typedef struct rf_key_table_options {
    size_t struct_size;
    int64_t admit_after; /* sightings in training that a key needs to get a row */
    int64_t evict_after; /* updates of the table without a sighting, after which it loses it */
    int64_t max_rows;    /* beyond these, the rows that were seen longest ago go */
    bool bfloat16;       /* as in rf_bfloat16_table() */
} rf_key_table_options;

/* A table that grows: any integer is a key. It starts empty, and an optimizer's update gives new
 * keys rows of `dim` float32s. A key with no row gives zeros. The first axis of its shape counts
 * the buckets that are dealt out to servers. `options` may be NULL. */
rf_value rf_key_table(rf_graph *g, const char *name, int64_t dim, rf_initializer initializer,
                             const rf_key_table_options *options);

#endif
