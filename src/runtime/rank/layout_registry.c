#include "runtime/rank/layout_registry.h"

#include <zlib.h>

#include "compile/passes/place.h"

typedef struct {
    const char *variable;
    int64_t checksum;
} declaration;

static const rf_attr_def declaration_attr_defs[] = {
    RF_REQUIRED(declaration, variable, STRING),
    RF_REQUIRED(declaration, checksum, INT),
    { 0 },
};

static const rf_op_def op_declare_layout = {
    .name = "RfDeclareLayout",
    .attrs = declaration_attr_defs,
    .attrs_size = sizeof(declaration),
    .flags = RF_OP_PLAN_ONLY,
};
RF_REGISTER_OP(op_declare_layout)

/* ---- The client ---- */

/* Any other variable is where its device says, or beside one of these. */
static bool is_spread(const rf_node *node)
{
    return rf_node_is(node, RF_OP_VARIABLE) && !node->colocate &&
           rf_device_in_job(&node->device, RF_JOB_PS) && node->device.task < 0;
}

/* Never 0. Chunks are left out, since they differ between clients. */
static int64_t checksum_of(rf_cuts cuts)
{
    uLong crc = 0;
    for (const rf_cut *cut = cuts.at; cut < cuts.at + cuts.count; cut++) {
        const int64_t facts[] = { cut->task, cut->rows.first, cut->rows.count, cut->rows.stride };
        crc = crc32(crc, (const Bytef *)facts, sizeof facts);
    }
    return (int64_t)crc + 1;
}

static rf_status add_part(rf_plan *plan, int task)
{
    if (!RF_PUSH(plan->parts, (rf_partition){ .task = task, .go_tag = 0, .done_tag = 1 }))
        return RF_ERR_MEMORY;
    return rf_graph_create(&plan->parts.at[plan->parts.count - 1].graph);
}

static rf_status declare(const rf_graph *g, size_t first, const rf_layout *layout, rf_plan *plan)
{
    plan->n_tags = 2;
    RF_TRY(add_part(plan, layout->target->client));
    RF_TRY(add_part(plan, layout->target->roles.workers));
    rf_graph *partition = plan->parts.at[1].graph;
    for (size_t id = first; id < g->nodes.count; id++)
        if (is_spread(g->nodes.at[id]) && layout->cuts[id].count)
            rf_graph_add(partition, &op_declare_layout, NULL, NULL, 0,
                         RF_ATTRS(RF_ATTR_STRING("variable", g->nodes.at[id]->name),
                                  RF_ATTR_INT("checksum", checksum_of(layout->cuts[id]))));
    return rf_graph_status(partition);
}

rf_status rf_layout_declarations(const rf_graph *g, size_t first, const rf_target *target,
                                 rf_plan *out)
{
    *out = (rf_plan){ 0 };
    while (first < g->nodes.count && !is_spread(g->nodes.at[first]))
        first++;
    if (first == g->nodes.count || rf_roles_ps_tasks(target->roles) == 1)
        return RF_OK;
    rf_pool pool = { 0 };
    rf_layout layout;
    rf_status status = rf_layout_create(g, target, &pool, &layout);
    if (status == RF_OK)
        status = declare(g, first, &layout, out);
    rf_pool_release(&pool);
    return status;
}

/* ---- The server ---- */

rf_status rf_layout_registry_add(rf_layout_registry *registry, const rf_graph *partition)
{
    for (size_t id = 0; id < partition->nodes.count; id++) {
        const rf_node *node = partition->nodes.at[id];
        if (node->def != &op_declare_layout)
            continue;
        const declaration *given = node->parsed;
        int64_t *known = rf_map_get(&registry->checksums, given->variable);
        if (!known)
            known = rf_map_record(&registry->checksums, &registry->pool,
                                  rf_pool_format(&registry->pool, "%s", given->variable),
                                  sizeof *known);
        if (!known)
            return RF_ERR_MEMORY;
        if (*known && *known != given->checksum)
            return rf_error(RF_ERR_EXISTS,
                            "variable \"%s\" has other servers or rows in another graph; graphs "
                            "that share variables must create the same ones, in the same order",
                            given->variable);
        *known = given->checksum;
    }
    return RF_OK;
}

void rf_layout_registry_release(rf_layout_registry *registry)
{
    rf_map_release(&registry->checksums, NULL);
    rf_pool_release(&registry->pool);
}
