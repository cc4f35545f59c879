/* How each variable on /job:ps is cut, as the first graph that had it said.
 *
 * The cuts depend on the variables that were built before. So another graph may put a variable of
 * the same name on other servers altogether, where no store would notice that there are now two.
 * Every graph therefore declares its cuts to server 0, in a partition that never runs. */
#ifndef RF_RUNTIME_RANK_LAYOUT_REGISTRY_H
#define RF_RUNTIME_RANK_LAYOUT_REGISTRY_H

#include "base/map.h"
#include "compile/plan.h"

typedef struct rf_layout_registry {
    rf_map checksums; /* of the cuts, by variable */
    rf_pool pool;
} rf_layout_registry;

/* The plan that declares the variables from node `first` on. It has no parts if there is nothing
 * to declare. Release it even after a failure. */
rf_status rf_layout_declarations(const rf_graph *g, size_t first, const rf_target *target,
                                 rf_plan *out);

/* Records a partition's declarations. Errors: RF_ERR_EXISTS if one differs from an earlier one. */
rf_status rf_layout_registry_add(rf_layout_registry *registry, const rf_graph *partition);

void rf_layout_registry_release(rf_layout_registry *registry);

#endif
