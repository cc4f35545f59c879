/* What the files of the hub pass share. */
#ifndef RF_COMPILE_HUB_ROUTER_H
#define RF_COMPILE_HUB_ROUTER_H

#include "compile/passes.h"

typedef enum rf_hub_role {
    RF_HUB_NONE,
    RF_HUB_WEIGHTS, /* a shard, or its bfloat16 form, which the client reads */
    RF_HUB_BUFFER,  /* a prefetch buffer, which moves to the hub with its refreshes */
    RF_HUB_LOOKUP,  /* of the client's ids */
    RF_HUB_ROWS,    /* the bfloat16 form of such a lookup */
    RF_HUB_MEAN,    /* a sum or mean over workers, whose terms some hub may have added up */
} rf_hub_role;

typedef struct rf_hub_facts {
    rf_hub_role role;
    struct rf_cohort *cohort; /* of a mean */
    bool is_summed;           /* a mean whose terms this worker's hub takes */
    rf_node *on_hub;          /* the node that adds up its terms, or merges its ids */
    int32_t last_shared_read; /* of weights: the last reader before a write */
    rf_edge for_client;       /* what the client reads in its place */
} rf_hub_facts;

typedef struct rf_router {
    rf_rewrite *rw;
    rf_hub_facts *of; /* by old node */
    rf_device hub;
    int workers;          /* of the client's host */
    bool *needs_gate;     /* by task */
    int64_t joints_added; /* so far */
    rf_node_list small_means;
    rf_map records;
} rf_router;

/* ---- router.c ---- */

static inline bool rf_node_needs_all_workers(const rf_node *node, rf_roles roles)
{
    return rf_node_is_rendezvous(node, roles) && !rf_node_has(node, RF_QUORUM_ATTR);
}

static inline int rf_router_task(const rf_router *r, const rf_node *node)
{
    return rf_node_task(r->rw->target->roles, node);
}

static inline bool rf_router_is_on_client(const rf_router *r, const rf_node *node)
{
    return rf_router_task(r, node) == r->rw->target->client;
}

/* Whether the node is on another host's server. */
bool rf_router_is_far(const rf_router *r, const rf_node *node);

/* Adds a GROUPED node. Workers that give it the same name must mean the same thing. */
rf_status rf_router_add(rf_router *r, const char *base, const char *suffix, rf_node_spec spec,
                        rf_edge *out);

/* ---- sums.c. `graph` is the user's. ---- */

rf_status rf_router_find_sums(rf_router *r, const rf_graph *graph);
rf_status rf_router_add_mean(rf_router *r, const rf_node *old);

/* ---- reads.c ---- */

rf_status rf_router_find_reads(rf_router *r);

/* Changes the description of a copy of `old`, whose inputs are `in`. */
rf_status rf_router_share_reads(rf_router *r, const rf_node *old, rf_node_spec *spec, rf_edge *in);

#endif
