#include "import/tensorflow/control/loops.h"

#include "ops/state/variable.h"

rf_status rf_pending_open_loop(rf_pending_node *p, const char *name, rf_pending_loop *loop)
{
    rf_graph *g = p->im->g;
    loop->region = (rf_region){ g, name, g->nodes.count, .after = p->spec.after };
    loop->outer = p->im->branches->scope;
    RF_TRY(rf_branches_set_scope(p->im->branches, (rf_branch_scope){ g->nodes.count, NULL }));
    return name ? RF_OK : RF_ERR_MEMORY;
}

static rf_status carry_variable(rf_pending_loop *loop, rf_edge variable)
{
    for (size_t i = 0; i < loop->carried.count; i++)
        if (loop->carried.at[i].argument.node == variable.node)
            return RF_OK;
    return RF_PUSH(loop->carried, (rf_carried){ variable, variable, .next = variable })
               ? RF_OK
               : RF_ERR_MEMORY;
}

static rf_status carry_written(rf_pending_loop *loop)
{
    const rf_graph *g = loop->region.g;
    for (size_t id = loop->region.first; id < g->nodes.count; id++)
        for (size_t i = 0; i < g->nodes.at[id]->n_in; i++)
            if (rf_node_input_flags(g->nodes.at[id], i) & RF_INPUT_REF)
                RF_TRY(carry_variable(loop, g->nodes.at[id]->in[i]));
    return RF_OK;
}

static rf_status add_part(rf_pending_node *p, const rf_pending_loop *loop, const char *suffix,
                          rf_node_spec spec, rf_node **out)
{
    spec.name = rf_pool_format(&p->pool, "%s/%s", loop->region.name, suffix);
    spec.device = RF_ANY_DEVICE;
    return spec.name ? rf_importer_add(p->im, p->from, spec, out) : RF_ERR_MEMORY;
}

/* Whatever takes a result of the loop comes after its writes. */
static rf_status assign_written(rf_pending_node *p, rf_pending_loop *loop, size_t n_values,
                                rf_node **end)
{
    rf_node_list writes = { rf_pool_alloc(&p->pool, loop->carried.count, sizeof(rf_node *)), 0 };
    if (!writes.at)
        return RF_ERR_MEMORY;
    for (size_t i = n_values; i < loop->carried.count; i++) {
        const rf_edge in[] = { loop->carried.at[i].initial, loop->carried.at[i].last };
        RF_TRY(add_part(p, loop, "assign", (rf_node_spec){ &rf_op_assign, .in = in, .n_in = 2 },
                        &writes.at[writes.count++]));
    }
    RF_TRY(add_part(p, loop, "end", (rf_node_spec){ &rf_op_no_op, .after = writes }, end));
    for (rf_carried *value = loop->carried.at; value < loop->carried.at + n_values; value++) {
        rf_node_spec spec = { &rf_op_identity, .in = &value->last, .n_in = 1, .after = { end, 1 } };
        RF_TRY(add_part(p, loop, "result", spec, &value->last.node));
        value->last.index = 0;
    }
    return RF_OK;
}

rf_status rf_pending_close_loop(rf_pending_node *p, rf_pending_loop *loop, rf_status status,
                                rf_node **end)
{
    rf_status left = rf_branches_set_scope(p->im->branches, loop->outer);
    RF_TRY(status == RF_OK ? left : status);
    size_t n_values = loop->carried.count;
    RF_TRY(carry_written(loop));
    RF_TRY(
        rf_while_close(&loop->region, loop->condition, loop->carried.at, loop->carried.count, end));
    return loop->carried.count > n_values ? assign_written(p, loop, n_values, end) : RF_OK;
}
