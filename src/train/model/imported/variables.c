#include <string.h>

#include "base/spelling.h"
#include "ops/array/gather.h"
#include "ops/state/variable.h"
#include "train/model/imported/replica.h"
#include "train/model/imported/updates.h"

/* ---- How the paths use a variable ---- */

typedef struct {
    size_t lookups, reads, writes;
} uses;

static void count_uses(const rf_node *node, const rf_node *variable, uses *count)
{
    for (size_t i = 0; i < node->n_in; i++) {
        if (node->in[i].node != variable || node == variable->initializer ||
            rf_node_is(node, RF_OP_SHAPE_ONLY))
            continue;
        if (rf_node_input_flags(node, i) & RF_INPUT_REF)
            count->writes++;
        else if (i == 0 && rf_node_is_lookup(node))
            count->lookups++;
        else
            count->reads++;
    }
}

static uses uses_of(const rf_replica *replica, const char *name)
{
    uses count = { 0 };
    for (size_t i = 0; i < replica->n_paths; i++) {
        const rf_graph *g = replica->paths[i].graph;
        const rf_node *variable = rf_map_get(&g->by_name, name);
        for (size_t id = variable ? (size_t)variable->id : g->nodes.count; id < g->nodes.count;
             id++)
            count_uses(g->nodes.at[id], variable, &count);
    }
    return count;
}

/* ---- Declaring ---- */

static bool is_among_trainables(const rf_replica *replica, const char *name)
{
    for (size_t i = 0; i < replica->n_paths; i++) {
        size_t count = 0;
        const rf_value *listed =
            rf_collection_get(replica->paths[i].graph, RF_TRAINABLE_VARIABLES, &count);
        for (size_t j = 0; j < count; j++)
            if (strcmp(replica->paths[i].graph->nodes.at[listed[j].node]->name, name) == 0)
                return true;
    }
    return false;
}

/* For a variable that no update writes. Only a name can tell a GraphDef's moving statistics. */
static rf_status decide_training(const rf_replica *replica, const char *name, rf_value variable)
{
    const rf_config *config = replica->config;
    if (config->trained || rf_name_is_listed(rf_setting_get(config->graph, "frozen"), name))
        return RF_OK;
    const char *last_part = strrchr(name, '/') ? strrchr(name, '/') + 1 : name;
    if (replica->knows_trainables || !rf_word_in(last_part, "moving_mean moving_variance")) {
        if (is_among_trainables(replica, name))
            rf_collection_add(replica->g, RF_TRAINABLE_VARIABLES, variable);
    } else if (!rf_graph_config_setting(config, true, "updates")) {
        return RF_SETTING_ERROR(config->graph,
                                "nothing would update \"%s\", since a GraphDef does not list its "
                                "updates; name them in model.training.updates, or set that to []",
                                name);
    }
    return RF_OK;
}

rf_status rf_replica_variable(rf_replica *replica, const rf_node *old, rf_value *out)
{
    rf_graph *g = replica->g;
    rf_node *existing = rf_map_get(&g->by_name, old->name);
    if (existing && !rf_node_is(existing, RF_OP_VARIABLE))
        return RF_SETTING_ERROR(replica->config->graph,
                                "the graph's variable \"%s\" has the name of a data input",
                                old->name);
    if (existing) {
        *out = rf_edge_value(g, (rf_edge){ existing, 0 });
        return RF_OK;
    }
    uses count = uses_of(replica, old->name);
    bool is_table = rf_node_is_table(old) ||
                    (count.lookups && !count.reads && !count.writes && rf_tensor_count(old->out));
    RF_WITH (rf_scope_apart(g, "", NULL)) {
        g->scope.colocate = NULL;
        *out = rf_graph_add(g, old->def, old->name, NULL, 0,
                            RF_ATTRS(RF_ATTR_TYPE("dtype", old->out[0].dtype),
                                     RF_ATTR_SHAPE("shape", old->out[0].shape),
                                     RF_ATTR_BOOL(is_table ? RF_TABLE_ATTR : NULL, true)));
    }
    rf_collection_add(g, RF_GLOBAL_VARIABLES, *out);
    RF_TRY(count.writes ? RF_OK : decide_training(replica, old->name, *out));
    return rf_graph_status(g);
}

bool rf_replica_is_updated(const rf_replica *replica, const char *name)
{
    return uses_of(replica, name).writes > 0;
}

/* ---- Initial values ---- */

rf_status rf_replica_copy_random(const rf_replica *replica, rf_copy *copy, const rf_node *old,
                                 const rf_value *in)
{
    bool is_seeded = rf_attrs_int(old->attrs, "seed", 0) || rf_attrs_int(old->attrs, "seed2", 0);
    const rf_layer named = { .owner = old->name, .seed = replica->config->seed };
    const rf_attr *seeds =
        RF_ATTRS(RF_ATTR_INT("seed", rf_layer_seed(&named, "seed")), RF_ATTR_INT("seed2", 1));
    return rf_copy_node(copy, old, in, old->n_in, is_seeded ? NULL : seeds);
}

static rf_status visit_initial(rf_copy *copy, const rf_node *old, rf_value *in)
{
    if (rf_node_is(old, RF_OP_FED) || rf_op_def_writes(old->def))
        return rf_error(RF_ERR_NOT_FOUND, "its initial value needs \"%s\"", old->name);
    if (rf_node_is(old, RF_OP_RANDOM))
        return rf_replica_copy_random(copy->context, copy, old, in);
    if (!rf_node_is(old, RF_OP_VARIABLE))
        return rf_copy_node(copy, old, in, old->n_in, NULL);
    rf_value variable = RF_NONE;
    RF_TRY(rf_replica_variable(copy->context, old, &variable));
    rf_copy_set(copy, old, 0, variable);
    return RF_OK;
}

static rf_status find_initial_value(rf_copy *copy, const rf_node *old, rf_value *out)
{
    const rf_replica *replica = copy->context;
    rf_status status = old->initializer
                           ? rf_copy_run(copy, &old->initializer->in[1], 1)
                           : rf_error(RF_ERR_NOT_FOUND, "the graph has no initial value for it");
    if (status == RF_OK)
        *out = rf_copy_get(copy, old->initializer->in[1]);
    if (status != RF_ERR_NOT_FOUND)
        return status;
    if (!replica->config->init_from || rf_name_is_listed(replica->config->init_skip, old->name))
        return rf_setting_locate(
            rf_error_wrap(status, "variable \"%s\" must come from train.init_from", old->name),
            replica->config->graph);
    *out = rf_zeros(replica->g, old->out[0].dtype, old->out[0].shape);
    return RF_OK;
}

/* Beside the variable, so that each server makes the values of its own shard. */
static rf_status initialize(rf_copy *copy, const rf_node *old)
{
    rf_graph *g = copy->to;
    rf_node *node = rf_map_get(&g->by_name, old->name);
    if (node->initializer)
        return RF_OK;
    rf_value value = RF_NONE;
    rf_status status = RF_OK;
    RF_WITH (rf_scope_apart(g, "initializer/", node)) {
        status = find_initial_value(copy, old, &value);
        if (status == RF_OK)
            value = rf_assign(g, rf_edge_value(g, (rf_edge){ node, 0 }), value);
    }
    RF_TRY(status);
    RF_TRY(rf_graph_status(g));
    node->initializer = g->nodes.at[value.node];
    return RF_OK;
}

/* In the order of the file's initializers, since one may read a variable that another has set. */
static rf_status initialize_all(rf_copy *copy)
{
    for (size_t id = 0; id < copy->from->nodes.count; id++) {
        const rf_node *node = copy->from->nodes.at[id];
        if (rf_node_is(node, RF_OP_VARIABLE) && !node->initializer)
            RF_TRY(initialize(copy, node));
        else if (node->n_in && node->in[0].node->initializer == node)
            RF_TRY(initialize(copy, node->in[0].node));
    }
    return RF_OK;
}

static rf_status check_frozen(const rf_replica *replica, const rf_setting *item)
{
    size_t count = 0;
    const rf_value *variables = rf_collection_get(replica->g, RF_GLOBAL_VARIABLES, &count);
    rf_nearest nearest = { .word = item->text, .best = count ? NULL : "" };
    for (size_t i = 0; i < count; i++) {
        const char *name = replica->g->nodes.at[variables[i].node]->name;
        if (rf_name_is_under(name, item->text))
            return RF_OK;
        rf_nearest_offer(&nearest, name);
    }
    return RF_SETTING_ERROR(item,
                            "model.frozen: the model has no variable \"%s\"; the nearest is \"%s\"",
                            item->text, nearest.best);
}

rf_status rf_replica_add_variables(rf_replica *replica)
{
    for (size_t i = 0; i < replica->n_paths; i++) {
        const rf_graph *from = replica->paths[i].graph;
        for (size_t id = 0; id < from->nodes.count; id++)
            if (rf_node_is(from->nodes.at[id], RF_OP_VARIABLE))
                RF_TRY(rf_replica_variable(replica, from->nodes.at[id], &(rf_value){ 0 }));
    }
    rf_status status = RF_OK;
    for (size_t i = 0; i < replica->n_paths && status == RF_OK; i++) {
        rf_copy copy = { .from = replica->paths[i].graph,
                         .to = replica->g,
                         .visit = visit_initial,
                         .context = replica };
        status = rf_copy_open(&copy);
        if (status == RF_OK)
            status = initialize_all(&copy);
        rf_copy_close(&copy);
    }
    const rf_setting *frozen = rf_setting_get(replica->config->graph, "frozen");
    for (const rf_setting *item = frozen ? frozen->first : NULL; item && status == RF_OK;
         item = item->next)
        status = check_frozen(replica, item);
    return status;
}
