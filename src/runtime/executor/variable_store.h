/* A rank's variables, which outlive plans and sessions. */
#ifndef RF_RUNTIME_EXECUTOR_VARIABLE_STORE_H
#define RF_RUNTIME_EXECUTOR_VARIABLE_STORE_H

#include <pthread.h>

#include "compile/plan_ops.h"
#include "runtime/executor/cards.h"
#include "table/table.h"
#include "transport/network.h"

typedef struct rf_stored_shard {
    rf_tensor whole; /* `data` is the shard's first row */
    rf_card *card;   /* that holds it; NULL for the host */
    rf_table *table; /* owns the memory of an embedding table on the host; otherwise NULL */
    rf_strided_rows rows;
    int64_t rows_set; /* from its first on, by initializers */
    atomic_bool initialized;
    atomic_uint_fast64_t writes; /* kernels so far that may have changed it */
    char key[];
} rf_stored_shard;

typedef struct rf_store {
    pthread_mutex_t lock;     /* held by each of the host's kernels that uses a variable */
    pthread_mutex_t map_lock; /* apart, so that plans can be bound while a table is being saved */
    rf_map shards;
} rf_store;

void rf_store_init(rf_store *store);
void rf_store_release(rf_store *store);

/* Finds or makes the shard that a node of rf_op_shard names. *data is the node's first row,
 * or NULL in a key table. `card` is that of the node's GPU, or NULL. */
rf_status rf_store_bind(rf_store *store, const rf_network *network, rf_card *card,
                        const rf_node *node, rf_stored_shard **shard, void **data);

/* Records that those rows have values. A shard is initialised once all of its rows have. */
void rf_stored_shard_mark_set(rf_stored_shard *shard, const rf_node *node);

#endif
