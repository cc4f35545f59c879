/* A saver's own graph, which reaches the user's variables shard by shard. Each task that holds any
 * gets one shard file. */
#ifndef RF_CHECKPOINT_SAVER_GRAPH_H
#define RF_CHECKPOINT_SAVER_GRAPH_H

#include "checkpoint/format.h"
#include "rankflow/checkpoint.h"

typedef struct rf_saver_graph {
    rf_graph *graph;
    rf_value path;        /* the placeholder of a draft folder, or of what to restore */
    rf_value *saves;      /* one per shard file, yielding its digest */
    rf_value copy;        /* node: copies the variables; only in the background */
    rf_value *copy_saves; /* like `saves`, from those copies */
    rf_value restore;     /* node */
    size_t n_shards;
    rf_stored_tensor *tensors; /* one per variable; borrowed */
    size_t n_tensors;
    rf_pool pool;
} rf_saver_graph;

/* `out` has its `tensors`, one for each of the options' variables, and gets their slices and the
 * rest. The copies are variables too, whose names end in `copy_suffix`. */
rf_status rf_saver_graph_build(rf_session *session, const rf_saver_options *options,
                               const char *copy_suffix, rf_saver_graph *out);
void rf_saver_graph_release(rf_saver_graph *graph);

#endif
