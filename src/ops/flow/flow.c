#include "ops/flow/flow.h"

#include "ops/basic.h"

const rf_attr_def rf_call_attr_defs[] = { RF_REQUIRED(rf_call_attrs, functions, FUNCTIONS), { 0 } };

rf_status rf_compute_call(const rf_kernel_args *args)
{
    if (!args->call)
        return rf_error(RF_ERR_UNSUPPORTED, "only a session can run a loop or a conditional");
    return args->call->run(args);
}

rf_status rf_flow_finish(rf_graph *g, rf_value *results, size_t count)
{
    rf_status status = rf_graph_status(g);
    for (size_t i = 0; status != RF_OK && results && i < count; i++)
        results[i] = RF_NONE;
    return status;
}

rf_edge rf_skip_identities(rf_edge edge)
{
    while (edge.node->def == &rf_op_identity && !edge.node->after.count)
        edge = edge.node->in[0];
    return edge;
}
