/* What savers need of a session: where each variable's rows live, and a way to reach them. */
#ifndef RF_RUNTIME_SESSION_SHARDS_H
#define RF_RUNTIME_SESSION_SHARDS_H

#include "graph/table.h"
#include "rankflow/session.h"

typedef struct rf_placed_rows {
    rf_device device; /* names a job and a task, and perhaps a GPU */
    rf_strided_rows rows;
    rf_table_traits table;
} rf_placed_rows;

/* A variable's shards, by first row, at most one per task. */
typedef struct rf_placement {
    const rf_placed_rows *at;
    size_t count;
} rf_placement;

/* `session`, or the default session for NULL. With neither it gives NULL, and sets the message. */
rf_session *rf_session_resolve(rf_session *session);

rf_graph *rf_session_graph(const rf_session *session);

/* Sets *out to a placement for each of the variables, in `pool`. */
rf_status rf_session_shards(rf_session *session, const rf_value *variables, size_t count,
                            rf_pool *pool, rf_placement **out);

/* A session for another graph that shares this one's variables, and may run on another thread. */
rf_status rf_session_create_sibling(rf_session *session, rf_graph *g, rf_session **out);

/* In a job with GPUs, drops the session's plans, and with them the results of its last run. */
rf_status rf_session_free_gpu_memory(rf_session *session);

/* Whether another thread may run a sibling; not if the program's MPI forbids it. */
bool rf_session_allows_threads(const rf_session *session);

/* A builder: one shard of the variable `name`, whose whole has the dtype and shape of `whole`. It
 * is a variable on that device, with only those of the shard's rows that are in `window`. A name
 * that the store lacks makes a new one. */
rf_value rf_shard(rf_graph *g, const char *name, const rf_tensor *whole, rf_placed_rows shard,
                  rf_rows window);

#endif
