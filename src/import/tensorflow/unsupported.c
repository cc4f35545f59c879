/* What stands in the way of an import, all at once. */
#include <string.h>

#include "base/spelling.h"
#include "import/tensorflow/importer.h"

static const char *why_unsupported(const char *op)
{
    if (rf_word_in(op, "StackV2 StackPushV2 StackPopV2 TensorArrayGradV3 TensorListPushBack "
                       "TensorListPopBack OptionalGetValue"))
        return "the op is not supported, and so neither is TensorFlow's own gradient of a loop or "
               "an If; rankflow train takes the model without it";
    return "the op is not supported";
}

void rf_obstacle_format(const rf_obstacle *obstacle, char *text, size_t size)
{
    rf_short_text more = { "" };
    if (obstacle->count > 1)
        snprintf(more.text, sizeof more.text, " and %zu more", obstacle->count - 1);
    snprintf(text, size, "%s (node \"%s\"%s): %s", obstacle->op, obstacle->node, more.text,
             obstacle->reason ? obstacle->reason : why_unsupported(obstacle->op));
}

/* Marks the failed nodes that the outputs need or, with no outputs, all of them. */
static void mark_needed(const rf_importer *im, bool *needed)
{
    size_t n_outputs = im->request->options.n_outputs;
    for (size_t i = 0; i < n_outputs; i++)
        needed[im->outputs[i].node->id] |= !rf_importer_replacement(im, im->outputs[i]).node;
    for (size_t n = im->file->n_nodes; n-- > 0;) {
        const rf_file_node *node = im->file->order[n];
        needed[node->id] =
            (needed[node->id] || !n_outputs) && im->of[node->id].state == RF_IMPORT_FAILED;
        for (size_t i = 0; needed[node->id] && i < node->n_edges; i++)
            needed[node->in[i].node->id] |=
                rf_file_node_takes(node, i) && !rf_importer_replacement(im, node->in[i]).node;
    }
}

static rf_status gather(rf_importer *im, rf_map *by_kind, rf_obstacles *out)
{
    rf_graph_file *file = im->file;
    bool *needed = rf_pool_alloc(&im->pool, file->n_nodes, sizeof *needed);
    if (!needed)
        return RF_ERR_MEMORY;
    mark_needed(im, needed);
    size_t most = 0;
    for (size_t id = 0; id < file->n_nodes; id++)
        most += im->of[id].status != RF_OK;
    *out = (rf_obstacles){ rf_pool_alloc(&file->pool, most, sizeof *out->at), 0 };
    if (!out->at)
        return RF_ERR_MEMORY;

    for (const rf_file_node *node = file->nodes; node < file->nodes + file->n_nodes; node++) {
        const rf_import_entry *e = &im->of[node->id];
        if (!needed[node->id] || e->status == RF_OK)
            continue;
        const char *kind = rf_pool_format(&im->pool, "%s %s", node->op, e->reason ? e->reason : "");
        if (!kind)
            return RF_ERR_MEMORY;
        rf_obstacle *obstacle = rf_map_get(by_kind, kind);
        if (!obstacle) {
            obstacle = &out->at[out->count++];
            *obstacle = (rf_obstacle){ node->op, node->name, 0, e->status, e->reason };
            RF_TRY(rf_map_put(by_kind, kind, obstacle));
        }
        obstacle->count++;
    }
    return RF_OK;
}

static rf_status refuse(rf_obstacles obstacles)
{
    char text[RF_MESSAGE_SIZE] = "";
    for (size_t i = 0; i < obstacles.count; i++) {
        size_t used = strlen(text);
        snprintf(text + used, sizeof text - used, "%s", obstacles.count > 1 ? "\n  " : " ");
        used = strlen(text);
        rf_obstacle_format(&obstacles.at[i], text + used, sizeof text - used);
    }
    return rf_error(obstacles.at[0].status, "cannot import%s", text);
}

/* For rf_graph_find(). */
static rf_status record_left_out(const rf_importer *im)
{
    rf_graph *g = im->g;
    for (size_t id = 0; id < im->file->n_nodes; id++) {
        const rf_file_node *cause = im->of[id].cause;
        if (!cause)
            continue;
        char text[RF_MESSAGE_SIZE];
        const rf_import_entry *e = &im->of[cause->id];
        rf_obstacle_format(&(rf_obstacle){ cause->op, cause->name, 1, e->status, e->reason }, text,
                           sizeof text);
        char *name = rf_pool_format(&g->pool, "%s%s", g->scope.names, im->file->nodes[id].name);
        char *why = rf_pool_format(&g->pool, "%s", text);
        RF_TRY(name && why ? rf_map_put(&g->left_out, name, why) : RF_ERR_MEMORY);
    }
    return RF_OK;
}

rf_status rf_importer_check_obstacles(rf_importer *im)
{
    rf_map by_kind = { 0 };
    rf_obstacles obstacles;
    rf_status status = gather(im, &by_kind, &obstacles);
    rf_map_release(&by_kind, NULL);
    RF_TRY(status);
    if (im->request->obstacles)
        *im->request->obstacles = obstacles;
    if (!im->request->options.n_outputs)
        return record_left_out(im);
    return obstacles.count ? refuse(obstacles) : RF_OK;
}
