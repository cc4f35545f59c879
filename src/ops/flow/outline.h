/* Makes functions of the nodes in a region. */
#ifndef RF_OPS_FLOW_OUTLINE_H
#define RF_OPS_FLOW_OUTLINE_H

#include "ops/flow/flow.h"

typedef RF_VECTOR(rf_edge) rf_edge_list;

typedef struct rf_outline {
    const rf_region *region;
    rf_pool pool;
    rf_edge *aliases; /* optional, by node: the tensor outside that one inside stands for */

    /* Inside: the tensors that become the first arguments. Then, outside: those that are used. */
    rf_edge_list arguments;
    size_t n_carried;             /* of those; the variables among these may be written */
    RF_VECTOR(rf_node *) after;   /* outside, and waited for */
    RF_VECTOR(rf_node *) randoms; /* inside, and without a state */
    rf_edge_list states;          /* by random node: the argument that is its state */
    RF_VECTOR(rf_graph *) functions;
} rf_outline;

/* Adds to `arguments`, `after` and `randoms` what the tensors need. Call it for every function's
 * results before making any. */
rf_status rf_outline_survey(rf_outline *o, const rf_edge *results, size_t count);

/* A node outside that draws a state for that random node inside, anew in each run. Regions that
 * share the random node, as the Merges of one tf.cond may, get the same state. */
rf_status rf_outline_draw_state(rf_outline *o, const rf_node *random, rf_edge *out);

rf_status rf_outline_add_function(rf_outline *o, const rf_edge *results, size_t count);

/* Adds the node that calls the functions. */
rf_status rf_outline_add_call(rf_outline *o, const rf_op_def *def, rf_edge_list in, rf_node **out);

void rf_outline_release(rf_outline *o);

#endif
