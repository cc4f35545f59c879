/* Where nodes run, and where variables' rows live. */
#ifndef RF_COMPILE_PASSES_PLACE_H
#define RF_COMPILE_PASSES_PLACE_H

#include "compile/plan.h"

typedef struct rf_site {
    int task, gpu; /* or RF_HOST */
} rf_site;

static inline rf_device rf_site_device(rf_roles roles, rf_site site)
{
    return rf_device_on(rf_task_device(roles, site.task), site.gpu);
}

/* A shard. It has no padding, so that memcmp() can compare two. */
typedef struct rf_cut {
    int64_t task, gpu;
    rf_strided_rows rows; /* a run, or for a table every n-th row */
    int64_t chunk_rows;   /* how many an element-wise update takes at a time */
} rf_cut;

static inline rf_site rf_cut_site(rf_cut cut)
{
    return (rf_site){ (int)cut.task, (int)cut.gpu };
}

typedef struct rf_cuts {
    const rf_cut *at; /* by first row */
    size_t count;
} rf_cuts;

typedef struct rf_layout {
    const rf_target *target;
    rf_cuts *cuts;     /* by node id; empty but for variables on devices that exist */
    bool *keeps_count; /* by node id: see place.c */
} rf_layout;

/* A variable's cuts depend only on the variables built before it, so they are the same on every
 * worker, and stay as they are when the graph grows. */
rf_status rf_layout_create(const rf_graph *g, const rf_target *target, rf_pool *pool,
                           rf_layout *out);

/* Where the node runs; for a variable, that of its first shard. Reports moves and logs, if asked
 * to. */
rf_status rf_place(const rf_layout *layout, const rf_node *node, rf_site *site);

#endif
