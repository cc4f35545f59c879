#include "train/model/imported/updates.h"

#include <string.h>

#include "import/tensorflow/files/saved_model.h"
#include "train/model/layers/layer.h"

typedef enum {
    FROM_STATE,      /* constants and variables alone */
    FROM_STATISTICS, /* also what a training step computes from its data, element by element */
    FROM_ELSEWHERE,
} origin;

typedef struct {
    bool in_training, in_evaluation; /* that path needs it */
    bool is_trained, is_updated;     /* of a variable */
    origin origin;
} facts;

/* An unknown name is left for the import to refuse. */
static facts *facts_of(const rf_graph_file *file, facts *of, const char *name)
{
    rf_file_edge edge;
    bool is_found = name && rf_graph_file_find(file, name, &edge) == RF_OK;
    return &of[is_found ? edge.node->id : file->n_nodes];
}

static const char *result_name(const rf_config *config, bool is_training, const char *key)
{
    const rf_setting *name = rf_graph_config_setting(config, is_training, key);
    return name ? name->text : NULL;
}

static void mark_needed(const rf_graph_file *file, const rf_config *config, facts *of)
{
    static const char *const results[] = { "output", "loss" };
    for (size_t i = 0; i < RF_LENGTH(results); i++) {
        facts_of(file, of, result_name(config, true, results[i]))->in_training = true;
        facts_of(file, of, result_name(config, false, results[i]))->in_evaluation = true;
    }
    for (size_t n = file->n_nodes; n-- > 0;) {
        const rf_file_node *node = file->order[n];
        for (size_t i = 0; i < node->n_edges; i++) {
            of[node->in[i].node->id].in_training |= of[node->id].in_training;
            of[node->in[i].node->id].in_evaluation |= of[node->id].in_evaluation;
        }
    }
}

static void find_origins(const rf_graph_file *file, facts *of)
{
    const unsigned simple =
        RF_OP_CONSTANT | RF_OP_VARIABLE | RF_OP_ELEMENTWISE | RF_OP_VIEW | RF_OP_SHAPE_ONLY;
    for (size_t n = 0; n < file->n_nodes; n++) {
        const rf_file_node *node = file->order[n];
        facts *f = &of[node->id];
        for (size_t i = 0; i < node->n_in; i++)
            f->origin = RF_MAX(f->origin, of[node->in[i].node->id].origin);
        bool is_source = !node->def || rf_file_node_is_placeholder(node);
        if (f->in_training)
            f->origin = is_source || f->origin ? FROM_STATISTICS : FROM_STATE;
        else if (is_source || !(node->def->flags & simple))
            f->origin = FROM_ELSEWHERE;
    }
}

/* NULL unless the node writes a variable after its initialization. */
static const rf_file_node *written_variable(const rf_file_node *node)
{
    if (!node->def || !rf_op_def_writes(node->def) || node->n_in < 2)
        return NULL;
    const rf_file_node *variable = node->in[0].node;
    while (variable->def == &rf_op_identity && variable->n_in) /* or a Switch */
        variable = variable->in[0].node;
    return rf_file_node_is_variable(variable) && variable->initializer != node ? variable : NULL;
}

/* As a Saver's restore does, or an assignment of pretrained values. */
static bool only_loads(const rf_file_node *write)
{
    const rf_file_node *value = write->in[1].node;
    while (value->def == &rf_op_identity && value->n_in)
        value = value->in[0].node;
    return write->def->flags & RF_OP_INITIALIZES &&
           (value->def == &rf_op_const || rf_file_node_is_placeholder(value) ||
            strncmp(value->op, "Restore", strlen("Restore")) == 0);
}

bool rf_name_is_listed(const rf_setting *list, const char *name)
{
    const rf_setting *item = list ? list->first : NULL;
    while (item && !rf_name_is_under(name, item->text))
        item = item->next;
    return item != NULL;
}

static bool needs_update(const rf_config *config, const facts *of, const rf_file_node *variable)
{
    const facts *f = &of[variable->id];
    return (f->in_training || f->in_evaluation) && !f->is_trained &&
           strcmp(variable->name, "global_step") != 0 &&
           !rf_name_is_listed(rf_setting_get(config->graph, "frozen"), variable->name);
}

static bool stores_statistics(const facts *of, const rf_file_node *write)
{
    return of[write->in[1].node->id].origin == FROM_STATISTICS && !only_loads(write) &&
           rf_file_node_is_variable(write->in[0].node);
}

/* A GraphDef does not say which variables are trained, so a write that looks like an update may be
 * its optimizer's. None is added, and only those of statistics are missed. */
static rf_status add_unlisted(const rf_graph_file *file, const rf_config *config, facts *of,
                              const char **names, size_t *count)
{
    bool knows_trained = rf_graph_file_has_collections(file);
    for (const rf_file_node *node = file->nodes; node < file->nodes + file->n_nodes; node++) {
        const rf_file_node *variable = written_variable(node);
        if (!variable)
            continue;
        bool is_added = knows_trained && !of[node->id].in_training && stores_statistics(of, node) &&
                        needs_update(config, of, variable);
        if (is_added)
            names[(*count)++] = node->name;
        of[variable->id].is_updated |= is_added || of[node->id].in_training;
    }
    for (const rf_file_node *node = file->nodes; node < file->nodes + file->n_nodes; node++) {
        const rf_file_node *variable = written_variable(node);
        if (variable && !of[variable->id].is_updated && needs_update(config, of, variable) &&
            (knows_trained ? !only_loads(node) : stores_statistics(of, node)))
            return RF_SETTING_ERROR(config->graph,
                                    "nothing would update \"%s\": node \"%s\" writes it, but is no "
                                    "part of a training step; set model.training.output, list the "
                                    "updates in model.training.updates, or set that to []",
                                    variable->name, node->name);
    }
    return RF_OK;
}

rf_status rf_graph_file_updates(rf_graph_file *file, const rf_config *config,
                                const char *const **names, size_t *count)
{
    RF_TRY(rf_graph_file_collection(file, "update_ops", names, count));
    if (file->saved_model && file->saved_model->is_traced)
        return RF_OK;
    const char *const *trained;
    size_t n_trained;
    RF_TRY(rf_graph_file_collection(file, RF_TRAINABLE_VARIABLES, &trained, &n_trained));
    facts *of = rf_pool_alloc(&file->pool, file->n_nodes + 1, sizeof *of);
    const char **all = rf_pool_alloc(&file->pool, *count + file->n_nodes, sizeof *all);
    if (!of || !all)
        return RF_ERR_MEMORY;
    for (size_t i = 0; i < n_trained; i++)
        facts_of(file, of, trained[i])->is_trained = true;
    for (size_t i = 0; i < *count; i++) {
        all[i] = (*names)[i];
        facts_of(file, of, all[i])->in_training = true;
    }
    *names = all;
    mark_needed(file, config, of);
    find_origins(file, of);
    return add_unlisted(file, config, of, all, count);
}
