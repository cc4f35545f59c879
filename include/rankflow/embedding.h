/* Embedding tables: variables that a step reads and trains only a few rows of.
 *
 * On /job:ps, a table's rows are dealt out to the servers in turn. A lookup moves each distinct row
 * once, and an optimizer updates only the rows that the step looked up, with their state. Using the
 * table in any other way, or changing its gradient before rf_optimizer_apply(), treats it as an
 * ordinary variable, all of which then moves and is updated.
 *
 * Ids are int32 or int64. In a table with a fixed number of rows, one outside [0, rows) is an error
 * when the node runs. These are builders: see graph.h for how they fail. */
#ifndef RANKFLOW_EMBEDDING_H
#define RANKFLOW_EMBEDDING_H

#include "rankflow/variables.h"

/* Like rf_get_variable(), for a table. `shape` is usually [rows, dim]; no dimension may be 0. */
RF_API rf_value rf_embedding_table(rf_graph *g, const char *name, rf_dtype dtype, rf_shape shape,
                                   rf_initializer initializer);

/* A float32 table whose rows are stored in bfloat16, and rounded stochastically after each update.
 * Like a key table, it stays on the host, and cannot be fetched, assigned or used as a whole. */
RF_API rf_value rf_bfloat16_table(rf_graph *g, const char *name, rf_shape shape,
                                  rf_initializer initializer);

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
RF_API rf_value rf_key_table(rf_graph *g, const char *name, int64_t dim, rf_initializer initializer,
                             const rf_key_table_options *options);

/* Build the lookups that are trained through in this scope. A key that the step is sure to admit
 * then gives the row that it starts with, rather than zeros. No lookup adds a row. */
RF_API rf_graph *rf_scope_training_keys(rf_graph *g);

/* How many keys have rows, as an int64 scalar. */
RF_API rf_value rf_key_count(rf_graph *g, rf_value table);

/* The row of each id: ids [batch] give [batch, dim], and ids [batch, n] give [batch, n, dim]. */
RF_API rf_value rf_embedding_lookup(rf_graph *g, rf_value table, rf_value ids);

typedef enum rf_combiner {
    RF_COMBINE_SUM = 0,
    RF_COMBINE_MEAN = 1,  /* the sum, over the number of ids */
    RF_COMBINE_SQRTN = 2, /* the sum, over the square root of that number */
} rf_combiner;

#define RF_NO_PADDING INT64_MIN

/* Combines the rows of each bag of ids: [batch, n] gives [batch, dim]. Ids equal to `padding`,
 * which need not be within the table, are neither looked up nor counted. An empty bag gives zeros.
 */
RF_API rf_value rf_embedding_bag(rf_graph *g, rf_value table, rf_value ids, rf_combiner combiner,
                                 int64_t padding);

/* Maps any integers to int64 ids in [0, buckets), for a vocabulary that has no end. The id is the
 * first output of SplitMix64 seeded with the integer, modulo `buckets`. That will not change. */
RF_API rf_value rf_hash_ids(rf_graph *g, rf_value integers, int64_t buckets);

#endif
