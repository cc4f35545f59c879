#include "runtime/loans.h"

static void allow_inputs(const rf_node *reader, bool allowed, bool *may_borrow)
{
    for (size_t i = 0; i < reader->n_in; i++)
        if (reader->in[i].node->def == &rf_op_recv)
            may_borrow[reader->in[i].node->id] = allowed;
}

const bool *rf_loans_allowed(rf_program *program)
{
    const rf_graph *g = program->graph;
    bool *may_borrow = rf_pool_alloc(&program->pool, g->nodes.count, sizeof *may_borrow);
    if (!may_borrow)
        return NULL;
    for (size_t id = 0; id < g->nodes.count; id++)
        allow_inputs(g->nodes.at[id], true, may_borrow);
    for (size_t id = 0; id < g->nodes.count; id++) { /* these are bound to the Recv's own buffer */
        const rf_node *node = g->nodes.at[id];
        if (!node->def->compute || node->def == &rf_op_join)
            allow_inputs(node, false, may_borrow);
    }
    return may_borrow;
}

static rf_status lend_inputs(rf_executor *e, rf_step *step, const rf_node *node,
                             const rf_kernel_args *args, bool *is_read_later)
{
    for (size_t i = 0; i < node->n_in; i++) {
        const rf_node *input = node->in[i].node;
        if (input->def != &rf_op_recv || !e->makers[input->id]->channel->spec.borrows)
            continue;
        const rf_loan loan = { (rf_tensor *)&args->in[i], e->makers[input->id]->channel,
                               !is_read_later[input->id], step->loans };
        step->loans = rf_pool_copy(&e->program.pool, &loan, 1, sizeof loan);
        if (!step->loans)
            return RF_ERR_MEMORY;
        is_read_later[input->id] = true;
    }
    return RF_OK;
}

rf_status rf_loans_bind(rf_executor *e)
{
    bool *is_read_later = rf_pool_alloc(&e->program.pool, e->graph->nodes.count, sizeof(bool));
    if (!is_read_later)
        return RF_ERR_MEMORY;
    for (size_t i = e->n_steps; i-- > 0;) {
        rf_step *step = &e->steps[i];
        if (step->instruction.kind != RF_COMPUTE)
            continue;
        RF_TRY(lend_inputs(e, step, step->instruction.node, &step->args, is_read_later));
        if (step->instruction.fused)
            RF_TRY(lend_inputs(e, step, step->instruction.fused, &step->fused_args, is_read_later));
    }
    return RF_OK;
}
