#include "compile/passes.h"
#include "ops/basic.h"

static rf_status prepare(rf_rewrite *rw)
{
    size_t count = rw->from->nodes.count;
    rw->edges = rf_pool_alloc(&rw->pool, count, sizeof(rf_edge *));
    rw->nodes = rf_pool_alloc(&rw->pool, count, sizeof *rw->nodes);
    rw->uses = rf_pool_alloc(&rw->pool, count, sizeof *rw->uses);
    if (!rw->edges || !rw->nodes || !rw->uses)
        return RF_ERR_MEMORY;
    for (size_t i = 0; i < count; i++) {
        const rf_node *node = rw->from->nodes.at[i];
        rw->edges[i] = rf_pool_alloc(&rw->pool, node->n_out, sizeof(rf_edge));
        if (!rw->edges[i])
            return RF_ERR_MEMORY;
        for (size_t j = 0; j < node->n_in; j++)
            rw->uses[node->in[j].node->id]++;
        for (size_t j = 0; j < node->after.count; j++)
            rw->uses[node->after.at[j]->id]++;
    }
    return rf_graph_create(&rw->to);
}

rf_status rf_rewrite_run(const rf_target *target, const rf_graph *from, rf_pass *pass,
                         const void *context, rf_graph **out)
{
    rf_rewrite rw = { .target = target, .from = from };
    rf_status status = prepare(&rw);
    if (status == RF_OK)
        status = pass(&rw, context);
    rf_pool_release(&rw.pool);
    if (status == RF_OK)
        *out = rw.to;
    else
        rf_graph_destroy(rw.to);
    return status;
}

rf_status rf_rewrite_controls(rf_rewrite *rw, const rf_node *old, rf_node_list *out)
{
    size_t count = 0;
    for (size_t i = 0; i < old->after.count; i++)
        count += rw->nodes[old->after.at[i]->id].count;
    *out = (rf_node_list){ rf_pool_alloc(&rw->pool, count, sizeof(rf_node *)), 0 };
    if (!out->at)
        return RF_ERR_MEMORY;
    for (size_t i = 0; i < old->after.count; i++) {
        rf_node_list standing = rw->nodes[old->after.at[i]->id];
        for (size_t j = 0; j < standing.count; j++)
            out->at[out->count++] = standing.at[j];
    }
    return RF_OK;
}

rf_status rf_rewrite_spec(rf_rewrite *rw, const rf_node *old, rf_node_spec *spec, rf_edge **in)
{
    rf_edge *edges = rf_pool_alloc(&rw->pool, old->n_in + 1, sizeof *edges); /* one to spare */
    if (!edges)
        return RF_ERR_MEMORY;
    for (size_t i = 0; i < old->n_in; i++)
        edges[i] = rw->edges[old->in[i].node->id][old->in[i].index];
    *spec = (rf_node_spec){
        .def = old->def,
        .name = old->name,
        .device = old->device,
        .in = edges,
        .n_in = old->n_in,
        .attrs = old->attrs,
        .marks = old->marks,
    };
    if (in)
        *in = edges;
    return rf_rewrite_controls(rw, old, &spec->after);
}

rf_status rf_rewrite_replace(rf_rewrite *rw, const rf_node *old, const rf_node_spec *spec)
{
    rf_node *node;
    RF_TRY(rf_node_add(rw->to, spec, &node));
    for (size_t i = 0; i < old->n_out; i++)
        if (!rw->edges[old->id][i].node) /* a feed may stand for it already */
            rw->edges[old->id][i] = (rf_edge){ node, (int)i };
    rw->nodes[old->id] = (rf_node_list){ rf_pool_copy(&rw->pool, &node, 1, sizeof(rf_node *)), 1 };
    return rw->nodes[old->id].at ? RF_OK : RF_ERR_MEMORY;
}

rf_status rf_rewrite_copy(rf_rewrite *rw, const rf_node *old)
{
    rf_node_spec spec;
    RF_TRY(rf_rewrite_spec(rw, old, &spec, NULL));
    return rf_rewrite_replace(rw, old, &spec);
}

rf_status rf_rewrite_add(rf_rewrite *rw, const char *base, const char *suffix, rf_node_spec spec,
                         rf_edge *out)
{
    spec.name = suffix ? rf_pool_format(&rw->pool, "%s@%s", base, suffix) : NULL;
    if (!spec.name)
        return RF_ERR_MEMORY;
    out->index = 0;
    return rf_node_add(rw->to, &spec, &out->node);
}

rf_status rf_rewrite_add_const(rf_rewrite *rw, const char *base, const char *suffix,
                               const rf_tensor *value, rf_device device, rf_edge *out)
{
    rf_node_spec spec = {
        .def = &rf_op_const,
        .device = device,
        .attrs = RF_ATTRS(RF_ATTR_TENSOR("value", *value), RF_ATTR_TYPE("dtype", value->dtype)),
    };
    return rf_rewrite_add(rw, base, suffix, spec, out);
}
