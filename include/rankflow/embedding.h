/* Embedding tables: variables that a step reads and trains only a few rows of.
 *
 * On /job:ps, a table's rows are dealt out to the servers in turn. A lookup moves each distinct row
 * once, and an optimizer updates only the rows that the step looked up, with their state. Using the
 * table in any other way, or changing its gradient before rf_optimizer_apply(), treats it as an
 * ordinary variable, all of which then moves and is updated.
 *
 * Ids are int32 or int64. One outside [0, rows) is an error when the node runs. These are builders:
 * see graph.h for how they fail. */
#ifndef RANKFLOW_EMBEDDING_H
#define RANKFLOW_EMBEDDING_H

#include "rankflow/variables.h"

/* Like rf_get_variable(), for a table. `shape` is usually [rows, dim]; no dimension may be 0. */
RF_API rf_value rf_embedding_table(rf_graph *g, const char *name, rf_dtype dtype, rf_shape shape,
                                   rf_initializer initializer);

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
