/* Puts casts around each node that computes on bfloat16 or float16: see graph/widen.h. They go on
 * the node's device, so what travels is narrow. */
#include "graph/widen.h"
#include "compile/passes.h"

static rf_status add_cast(rf_rewrite *rw, const rf_node_spec *beside, rf_dtype dtype,
                          rf_edge *tensor)
{
    const rf_edge input = *tensor;
    /* The node's control inputs may be what makes a variable ready to be read. */
    rf_node_spec spec = {
        .def = rf_op_def_find("Cast"),
        .device = beside->device,
        .in = &input,
        .n_in = 1,
        .after = beside->after,
        .attrs = RF_ATTRS(RF_ATTR_TYPE("DstT", dtype)),
    };
    return rf_rewrite_add(rw, beside->name, rf_dtype_name(dtype), spec, tensor);
}

static rf_status add_widened(rf_rewrite *rw, const rf_node *old)
{
    rf_node_spec spec;
    rf_edge *in;
    RF_TRY(rf_rewrite_spec(rw, old, &spec, &in));
    rf_attr *types = rf_pool_alloc(&rw->pool, old->n_in + 1, sizeof *types);
    if (!types)
        return RF_ERR_MEMORY;
    spec.overrides = types;
    for (size_t i = 0; i < old->n_in; i++) {
        if (!rf_node_widens_input(old, i))
            continue;
        RF_TRY(add_cast(rw, &spec, RF_FLOAT32, &in[i]));
        const char *type = rf_op_def_input(old->def, old->n_in, i)->type;
        if (type)
            *types++ = (rf_attr)RF_ATTR_TYPE(type, RF_FLOAT32);
    }
    RF_TRY(rf_rewrite_replace(rw, old, &spec));

    spec.after.count = 0;
    for (size_t i = 0; i < old->n_out; i++)
        if (rf_edge_tensor(rw->edges[old->id][i])->dtype != old->out[i].dtype)
            RF_TRY(add_cast(rw, &spec, old->out[i].dtype, &rw->edges[old->id][i]));
    return RF_OK;
}

rf_status rf_widen_halves(rf_rewrite *rw, const void *context)
{
    (void)context;
    for (size_t id = 0; id < rw->from->nodes.count; id++) {
        const rf_node *node = rw->from->nodes.at[id];
        RF_TRY(rf_node_widens(node) ? add_widened(rw, node) : rf_rewrite_copy(rw, node));
    }
    return RF_OK;
}
