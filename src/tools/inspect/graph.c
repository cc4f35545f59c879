#include "tools/inspect/graph.h"

#include <string.h>

#include "import/tensorflow/import.h"
#include "import/tensorflow/translation.h"
#include "tensor/json.h"
#include "tools/inspect/column.h"
#include "tools/inspect/onnx.h"

#define ENDS_SHOWN 20

typedef struct {
    const char *name;
    size_t nodes;
} device_use;

typedef struct {
    rf_graph_file *file;
    rf_graph *graph;
    rf_obstacles obstacles;
    bool *is_used; /* by the file's node */
    rf_map by_device;
    RF_VECTOR(device_use *) devices;
} survey;

static rf_status count_device(survey *s, const char *name)
{
    device_use *use = rf_map_get(&s->by_device, name);
    if (!use) {
        use = rf_pool_copy(&s->file->pool, &(device_use){ name, 0 }, 1, sizeof *use);
        if (!use || !RF_PUSH(s->devices, use))
            return RF_ERR_MEMORY;
        RF_TRY(rf_map_put(&s->by_device, name, use));
    }
    use->nodes++;
    return RF_OK;
}

static rf_status take_survey(const char *path, survey *s)
{
    RF_TRY(rf_graph_create(&s->graph));
    rf_import_request request = { .keeps_defaults = true, .obstacles = &s->obstacles };
    rf_status status = rf_graph_file_import(s->file, s->graph, &request, NULL);
    if (status != RF_OK)
        return rf_error_wrap(status, "%s", path);
    s->is_used = rf_pool_alloc(&s->file->pool, s->file->n_nodes, sizeof *s->is_used);
    if (!s->is_used)
        return RF_ERR_MEMORY;
    for (size_t id = 0; id < s->file->n_nodes; id++) {
        const rf_file_node *node = &s->file->nodes[id];
        RF_TRY(count_device(s, node->device));
        for (size_t i = 0; i < node->n_edges; i++)
            s->is_used[node->in[i].node->id] = true;
    }
    return RF_OK;
}

static const char *format_of(const rf_graph_file *file)
{
    return file->saved_model ? "SavedModel" : file->meta ? "MetaGraphDef" : "GraphDef";
}

/* ---- The lists of nodes. Each gives the imported node, or NULL if the file's is not listed. ----
 */

typedef const rf_node *selector(const survey *s, const rf_file_node *node);

static const rf_node *imported(const survey *s, const rf_file_node *node, bool is_listed)
{
    return is_listed ? rf_map_get(&s->graph->by_name, node->name) : NULL;
}

static const rf_node *as_input(const survey *s, const rf_file_node *node)
{
    return imported(s, node, rf_file_node_is_placeholder(node));
}

static const rf_node *as_variable(const survey *s, const rf_file_node *node)
{
    return imported(s, node, rf_file_node_is_variable(node));
}

/* The likely targets and fetches. TensorFlow leaves many unused reads and gradients behind. */
static const rf_node *as_end(const survey *s, const rf_file_node *node)
{
    bool is_leftover = !node->n_edges || node->translation->is_resource ||
                       strstr(node->name, "_grad/") ||
                       (node->n_in == 1 && rf_file_node_is_variable(node->in[0].node) &&
                        strstr(node->name, "/read"));
    return imported(s, node, !s->is_used[node->id] && !is_leftover);
}

static const rf_node *as_target(const survey *s, const rf_file_node *node)
{
    const rf_node *end = as_end(s, node);
    return end && (!end->n_out || rf_op_def_writes(end->def)) ? end : NULL;
}

static const rf_node *as_result(const survey *s, const rf_file_node *node)
{
    return as_target(s, node) ? NULL : as_end(s, node);
}

/* ---- For people ---- */

static void print_nodes(FILE *stream, const survey *s, const char *title, selector *select,
                        size_t most)
{
    const rf_file_node *nodes = s->file->nodes, *end = nodes + s->file->n_nodes;
    size_t name_width = 0, shape_width = 0, count = 0;
    for (const rf_file_node *at = nodes; at < end; at++) {
        const rf_node *node = select(s, at);
        if (!node || count++ >= most)
            continue;
        name_width = RF_MAX(name_width, strlen(at->name));
        if (node->n_out)
            shape_width = RF_MAX(shape_width, strlen(rf_shape_text(node->out[0].shape).text));
    }
    fprintf(stream, "\n%s: %zu\n", title, count);
    size_t shown = 0;
    for (const rf_file_node *at = nodes; at < end && shown < most; at++) {
        const rf_node *node = select(s, at);
        if (!node)
            continue;
        shown++;
        rf_print_column(stream, at->name, name_width);
        fprintf(stream, "  %-10s", node->n_out ? rf_dtype_name(node->out[0].dtype) : "");
        rf_print_column(stream, node->n_out ? rf_shape_text(node->out[0].shape).text : "",
                        shape_width);
        rf_print_column(stream, at->op, strlen(at->op));
        rf_short_text device = rf_device_text(&node->device);
        fprintf(stream, "%s%s\n", device.text[0] ? " on " : "", device.text);
    }
    if (count > most)
        fprintf(stream, "  and %zu more, which --json lists\n", count - most);
}

static void print_text(FILE *stream, const char *path, const survey *s)
{
    rf_write_plain_text(stream, path);
    fprintf(stream, "\n  %s of %zu nodes\n", format_of(s->file), s->file->n_nodes);
    print_nodes(stream, s, "Inputs", as_input, SIZE_MAX);
    print_nodes(stream, s, "Variables", as_variable, SIZE_MAX);
    print_nodes(stream, s, "Targets", as_target, ENDS_SHOWN);
    print_nodes(stream, s, "Results", as_result, ENDS_SHOWN);

    size_t width = strlen("(any)");
    for (size_t i = 0; i < s->devices.count; i++)
        width = RF_MAX(width, strlen(s->devices.at[i]->name));
    fprintf(stream, "\nDevices: %zu\n", s->devices.count);
    for (size_t i = 0; i < s->devices.count; i++) {
        const device_use *use = s->devices.at[i];
        rf_print_column(stream, use->name[0] ? use->name : "(any)", width);
        fprintf(stream, "  %zu node%s\n", use->nodes, use->nodes == 1 ? "" : "s");
    }
    if (s->obstacles.count)
        fprintf(stream, "\nUnsupported, which matters only to a run that needs them: %zu\n",
                s->obstacles.count);
    else
        fputs("\nUnsupported: none\n", stream);
    for (size_t i = 0; i < s->obstacles.count; i++) {
        char line[2 * RF_MESSAGE_SIZE];
        rf_obstacle_format(&s->obstacles.at[i], line, sizeof line);
        rf_print_column(stream, line, strlen(line));
        fputc('\n', stream);
    }
}

/* ---- For programs ---- */

static json_t *nodes_json(const survey *s, selector *select)
{
    json_t *out = json_array();
    for (const rf_file_node *at = s->file->nodes; at < s->file->nodes + s->file->n_nodes; at++) {
        const rf_node *node = select(s, at);
        if (!node)
            continue;
        json_t *item =
            json_pack("{so so}", "name", rf_json_text(at->name), "op", rf_json_text(at->op));
        if (node->n_out)
            rf_json_set_type(&item, node->out[0].dtype, node->out[0].shape);
        rf_json_set(&item, "device", rf_json_text(rf_device_text(&node->device).text));
        rf_json_append(&out, item);
    }
    return out;
}

static json_t *obstacle_json(const rf_obstacle *obstacle)
{
    json_t *out = json_pack("{so so}", "op", rf_json_text(obstacle->op), "node",
                            rf_json_text(obstacle->node));
    if (obstacle->reason)
        rf_json_set(&out, "reason", rf_json_text(obstacle->reason));
    rf_json_set(&out, "nodes", rf_json_size(obstacle->count));
    return out;
}

static json_t *survey_json(const char *path, const survey *s)
{
    json_t *out = json_object(), *devices = json_array(), *unsupported = json_array();
    for (size_t i = 0; i < s->devices.count; i++)
        rf_json_append(&devices, json_pack("{so so}", "name", rf_json_text(s->devices.at[i]->name),
                                           "nodes", rf_json_size(s->devices.at[i]->nodes)));
    for (size_t i = 0; i < s->obstacles.count; i++)
        rf_json_append(&unsupported, obstacle_json(&s->obstacles.at[i]));

    rf_json_set(&out, "path", rf_json_text(path));
    rf_json_set(&out, "kind", rf_json_text("graph"));
    rf_json_set(&out, "format", rf_json_text(format_of(s->file)));
    rf_json_set(&out, "graph_nodes", rf_json_size(s->file->n_nodes));
    rf_json_set(&out, "inputs", nodes_json(s, as_input));
    rf_json_set(&out, "variables", nodes_json(s, as_variable));
    rf_json_set(&out, "targets", nodes_json(s, as_target));
    rf_json_set(&out, "results", nodes_json(s, as_result));
    rf_json_set(&out, "devices", devices);
    rf_json_set(&out, "unsupported", unsupported);
    return out;
}

rf_status rf_inspect_graph(const char *path, bool json, FILE *stream)
{
    survey s = { 0 };
    RF_TRY(rf_graph_file_open(path, &s.file));
    if (s.file->onnx) {
        rf_status status = rf_inspect_onnx(path, s.file->onnx, json, stream);
        rf_graph_file_destroy(s.file);
        return status;
    }
    rf_status status = take_survey(path, &s);
    if (status == RF_OK && json)
        status = rf_json_print(stream, survey_json(path, &s), RF_JSON_INDENTED);
    else if (status == RF_OK)
        print_text(stream, path, &s);
    free(s.devices.at);
    rf_map_release(&s.by_device, NULL);
    rf_graph_destroy(s.graph);
    rf_graph_file_destroy(s.file);
    return status;
}
