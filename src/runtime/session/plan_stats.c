/* Where variables live and what a step costs, worked out without running anything. */
#include "runtime/session/plan_stats.h"

#include "compile/passes/place.h"
#include "runtime/session/session.h"

static rf_status list_shards(rf_graph *g, const rf_layout *layout, rf_value variable, rf_pool *pool,
                             rf_placement *out)
{
    rf_edge edge;
    rf_site site;
    RF_TRY(rf_graph_edge(g, variable, false, &edge));
    if (!rf_node_is(edge.node, RF_OP_VARIABLE))
        return rf_error(RF_ERR_ARGUMENT, "\"%s\" is not a variable", edge.node->name);
    rf_cuts cuts = layout->cuts[edge.node->id];
    if (!cuts.count)
        RF_TRY(rf_place(layout, edge.node, &site)); /* which says why it has no place */

    rf_placed_rows *shards = rf_pool_alloc(pool, cuts.count, sizeof *shards);
    if (!shards)
        return RF_ERR_MEMORY;
    for (size_t i = 0; i < cuts.count; i++)
        shards[i] =
            (rf_placed_rows){ rf_site_device(layout->target->roles, rf_cut_site(cuts.at[i])),
                              cuts.at[i].rows, rf_node_is_table(edge.node) };
    *out = (rf_placement){ shards, cuts.count };
    return RF_OK;
}

static rf_status shards_of(rf_graph *g, const rf_target *target, const rf_value *variables,
                           size_t count, rf_pool *pool, rf_placement **out)
{
    rf_pool scratch = { 0 };
    rf_layout layout;
    *out = rf_pool_alloc(pool, count, sizeof **out);
    rf_status status = *out ? rf_layout_create(g, target, &scratch, &layout) : RF_ERR_MEMORY;
    for (size_t i = 0; status == RF_OK && i < count; i++)
        status = list_shards(g, &layout, variables[i], pool, &(*out)[i]);
    rf_pool_release(&scratch);
    return status;
}

rf_status rf_session_shards(rf_session *s, const rf_value *variables, size_t count, rf_pool *pool,
                            rf_placement **out)
{
    return shards_of(s->graph, &s->target, variables, count, pool, out);
}

rf_status rf_survey_shards(rf_graph *g, int workers, int servers, const rf_value *variables,
                           size_t count, rf_pool *pool, rf_placement **out)
{
    return shards_of(g, &(rf_target){ .roles = { workers, servers } }, variables, count, pool, out);
}

rf_value rf_shard(rf_graph *g, const char *name, const rf_tensor *whole, rf_placed_rows shard,
                  rf_rows window)
{
    rf_strided_rows rows = { shard.rows.first + window.first * shard.rows.stride, window.count,
                             shard.rows.stride };
    if (rf_scope_begin(g)) {
        g->scope.device = rf_device_in_full(shard.device);
        g->scope.colocate = NULL;
        g->scope.variables_on_servers = false;
    }
    rf_value value = rf_graph_add(g, &rf_op_shard, NULL, NULL, 0,
                                  RF_SHARD_ATTRS(name, whole, shard.rows, rows, shard.is_table));
    rf_scope_end(g);
    return value;
}

/* ---- Steps ---- */

static rf_status add_variables(const rf_graph *g, rf_roles roles, rf_pool *pool,
                               rf_rank_survey *ranks)
{
    rf_layout layout;
    rf_target target = { .roles = roles };
    RF_TRY(rf_layout_create(g, &target, pool, &layout));
    for (size_t id = 0; id < g->nodes.count; id++)
        for (const rf_cut *cut = layout.cuts[id].at;
             cut && cut < layout.cuts[id].at + layout.cuts[id].count; cut++)
            ranks[rf_roles_rank_of(roles, (int)cut->task)].variable_bytes +=
                (size_t)cut->rows.count * rf_tensor_row_bytes(g->nodes.at[id]->out);
    return RF_OK;
}

/* Adds worker 0's partition as every worker would have it: its own task stands for each in turn. */
static rf_status add_partition(const rf_partition *part, rf_roles roles, rf_rank_survey *ranks)
{
    rf_program program;
    RF_TRY(rf_program_create(part->graph, &program));
    for (int worker = 0; worker < roles.workers; worker++)
        ranks[rf_roles_rank_of(roles, part->task ? part->task : worker)].arena_bytes +=
            rf_program_host_bytes(&program);
    rf_program_release(&program);

    for (size_t id = 0; id < part->graph->nodes.count; id++) {
        const rf_node *node = part->graph->nodes.at[id];
        if (node->def != &rf_op_send)
            continue;
        rf_tensor tensor = rf_transfer_tensor(node);
        size_t bytes = rf_tensor_bytes(&tensor);
        int peer = (int)((const rf_transfer_attrs *)node->parsed)->peer;
        for (int worker = 0; worker < roles.workers; worker++) {
            int from = rf_roles_rank_of(roles, part->task ? part->task : worker);
            int to = rf_roles_rank_of(roles, peer ? peer : worker);
            ranks[from].bytes_sent += from == to ? 0 : bytes;
            ranks[to].bytes_received += from == to ? 0 : bytes;
            if (node->varies && from != to)
                ranks[from].bytes_vary = ranks[to].bytes_vary = true;
        }
    }
    return RF_OK;
}

static rf_status compile_step(rf_graph *g, const rf_target *target, const rf_feed *feeds,
                              size_t n_feeds, const rf_value *fetches, size_t n_fetches,
                              rf_pool *pool, rf_plan *plan)
{
    rf_plan_feed *plan_feeds = rf_pool_alloc(pool, n_feeds, sizeof *plan_feeds);
    rf_edge *edges = rf_pool_alloc(pool, n_fetches, sizeof *edges);
    if (!plan_feeds || !edges)
        return RF_ERR_MEMORY;
    RF_TRY(rf_graph_status(g));
    for (size_t i = 0; i < n_feeds; i++) {
        plan_feeds[i].tensor = feeds[i].tensor;
        RF_TRY(rf_graph_edge(g, feeds[i].value, false, &plan_feeds[i].edge));
    }
    for (size_t i = 0; i < n_fetches; i++)
        RF_TRY(rf_graph_edge(g, fetches[i], true, &edges[i]));
    return rf_plan_compile(g, target, &(rf_request){ plan_feeds, n_feeds, edges, n_fetches }, plan);
}

rf_status rf_survey_plan_for(rf_graph *g, const rf_target *target, const rf_feed *feeds,
                             size_t n_feeds, const rf_value *fetches, size_t n_fetches,
                             rf_plan *plan)
{
    rf_pool pool = { 0 };
    rf_status status = compile_step(g, target, feeds, n_feeds, fetches, n_fetches, &pool, plan);
    rf_pool_release(&pool);
    return status;
}

rf_status rf_survey_plan(rf_graph *g, int workers, int servers, const rf_feed *feeds,
                         size_t n_feeds, const rf_value *fetches, size_t n_fetches, rf_plan *plan)
{
    return rf_survey_plan_for(g, &(rf_target){ .roles = { workers, servers } }, feeds, n_feeds,
                              fetches, n_fetches, plan);
}

rf_status rf_survey_step(rf_graph *g, int workers, int servers, const rf_feed *feeds,
                         size_t n_feeds, const rf_value *fetches, size_t n_fetches,
                         rf_rank_survey *ranks)
{
    rf_roles roles = { workers, servers };
    for (int rank = 0; rank < rf_roles_ranks(roles); rank++)
        ranks[rank] = (rf_rank_survey){ 0 };
    rf_pool pool = { 0 };
    rf_plan plan = { 0 };
    rf_status status =
        rf_survey_plan(g, workers, servers, feeds, n_feeds, fetches, n_fetches, &plan);
    if (status == RF_OK)
        status = add_variables(g, roles, &pool, ranks);
    for (size_t i = 0; status == RF_OK && i < plan.parts.count; i++)
        status = add_partition(&plan.parts.at[i], roles, ranks);
    rf_plan_release(&plan);
    rf_pool_release(&pool);
    return status;
}
