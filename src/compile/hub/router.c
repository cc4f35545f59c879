#include "compile/hub/router.h"

bool rf_router_is_far(const rf_router *r, const rf_node *node)
{
    const rf_target *target = r->rw->target;
    return rf_device_in_job(&node->device, RF_JOB_PS) &&
           rf_target_crosses_hosts(target, target->client, rf_router_task(r, node));
}

rf_status rf_router_add(rf_router *r, const char *base, const char *suffix, rf_node_spec spec,
                        rf_edge *out)
{
    spec.device = r->hub;
    spec.overrides =
        RF_ATTRS(RF_ATTR_INT("workers", r->workers), RF_ATTR_INT("joints", r->joints_added));
    return rf_rewrite_add(r->rw, base, suffix, spec, out);
}
