/* Replaces each variable by its shards, and repeats for each shard the work that is done on it. A
 * node that needs all of a tensor gets the parts joined on its own task. */
#include "compile/hub/hub.h"
#include "compile/shard/sharder.h"

static rf_status copy_whole(rf_sharder *s, const rf_node *old)
{
    rf_node_spec spec;
    rf_edge *in;
    RF_TRY(rf_rewrite_spec(s->rw, old, &spec, &in));
    for (size_t i = 0; i < old->n_in; i++) {
        const rf_node *input = old->in[i].node;
        size_t n_cuts = s->of[input->id].cuts.count;
        if (rf_node_input_flags(old, i) & RF_INPUT_REF && n_cuts &&
            (n_cuts > 1 || rf_sharder_task(s, input) != rf_sharder_task(s, old)))
            return rf_node_error(
                rf_error(RF_ERR_UNSUPPORTED, "it needs all of \"%s\" on its own task", input->name),
                old);
        if (rf_node_is(old, RF_OP_PROBES) && n_cuts) /* shards are set together */
            in[i] = (rf_edge){ s->of[input->id].parts.at[0], 0 };
        else
            RF_TRY(rf_sharder_whole(s, old->in[i], old, &in[i]));
    }
    return rf_rewrite_replace(s->rw, old, &spec);
}

/* ---- Additive ops: each task adds up the results for its own parts ---- */

static bool adds_up_parts(const rf_sharder *s, const rf_node *node)
{
    rf_form form = node->n_in ? s->of[node->in[0].node->id].form : RF_FORM_WHOLE;
    return rf_node_is(node, RF_OP_ADDITIVE) &&
           (form == RF_FORM_VARIABLE || form == RF_FORM_CHUNKS || form == RF_FORM_DEALT);
}

static rf_status add_up_parts(rf_sharder *s, const rf_node *old)
{
    rf_node_list parts = s->of[old->in[0].node->id].parts;
    rf_edge *terms = rf_sharder_outputs(s, parts, old->in[0].index, 0), *in;
    if (!terms)
        return RF_ERR_MEMORY;
    rf_node_spec each, sum = { .def = old->def->merge ? old->def->merge : rf_op_def_find("AddN") };
    RF_TRY(rf_rewrite_spec(s->rw, old, &each, &in));
    size_t n_tasks = 0;
    for (size_t first = 0, end = 0; first < parts.count; first = end) {
        int task = rf_sharder_task(s, parts.at[first]);
        each.device = sum.device = parts.at[first]->device;
        for (; end < parts.count && rf_sharder_task(s, parts.at[end]) == task; end++) {
            in[0] = terms[end];
            RF_TRY(rf_rewrite_add(s->rw, old->name, "part", each, &terms[end]));
        }
        sum.in = terms + first;
        sum.n_in = end - first;
        RF_TRY(rf_rewrite_add(s->rw, old->name, "task", sum, &terms[n_tasks++]));
    }
    sum = (rf_node_spec){ sum.def, old->name, old->device, .in = terms, .n_in = n_tasks };
    return rf_rewrite_replace(s->rw, old, &sum);
}

/* ---- The pass ---- */

static rf_status add_shards(rf_sharder *s, const rf_node *variable)
{
    const rf_shard_facts *f = &s->of[variable->id];
    RF_TRY(rf_sharder_reserve(s, variable, RF_FORM_VARIABLE, variable, f->cuts.count));
    for (size_t i = 0; i < f->cuts.count; i++) {
        rf_edge shard;
        RF_TRY(rf_sharder_add_shard(s, variable, f->cuts.at[i], f->cuts.at[i].rows, &shard));
        f->parts.at[i] = shard.node;
    }
    return RF_OK;
}

static rf_status check_written_together(const rf_sharder *s, const rf_node *node)
{
    const rf_node *variable = rf_sharder_written(s, node);
    for (size_t i = 0; variable && i < node->n_in; i++)
        if (rf_node_input_flags(node, i) & RF_INPUT_REF &&
            !rf_sharder_is_cut_like(s, node->in[i].node, variable))
            return rf_node_error(rf_error(RF_ERR_ARGUMENT, "\"%s\" is not colocated with \"%s\"",
                                          node->in[i].node->name, variable->name),
                                 node);
    return RF_OK;
}

static rf_status add_node(rf_sharder *s, const rf_node *old)
{
    const rf_shard_facts *f = &s->of[old->id];
    if (f->cuts.count)
        return add_shards(s, old);
    if (f->form == RF_FORM_INLINED)
        return RF_OK;
    if (adds_up_parts(s, old))
        return add_up_parts(s, old);
    const rf_node *table = rf_sharder_table_of(s, old);
    if (f->form != RF_FORM_CHUNKS && !table)
        return copy_whole(s, old);
    RF_TRY(check_written_together(s, old));
    return f->form == RF_FORM_CHUNKS ? rf_sharder_add_chunks(s, old)
                                     : rf_sharder_add_by_id(s, old, table);
}

rf_status rf_shard_variables(rf_rewrite *rw, const void *context)
{
    (void)context;
    size_t count = rw->from->nodes.count;
    rf_sharder s = { rw, rf_pool_alloc(&rw->pool, count, sizeof(rf_shard_facts)),
                     rf_plan_uses_hub(rw->from, rw->target) };
    if (!s.of)
        return RF_ERR_MEMORY;
    for (size_t id = 0; id < count; id++)
        if (rw->from->nodes.at[id]->marks.cuts)
            s.of[id].cuts = *rw->from->nodes.at[id]->marks.cuts;
    rf_sharder_find_chunks(&s);

    for (size_t id = 0; id < count; id++) {
        const rf_node *node = rw->from->nodes.at[id];
        RF_TRY(add_node(&s, node));
        for (size_t i = 0; i < node->n_in; i++)
            if (rf_node_input_flags(node, i) & RF_INPUT_REF)
                s.of[node->in[i].node->id].joined = (rf_edge){ 0 };
    }
    return RF_OK;
}
