#include "tools/inspect/onnx.h"

#include <inttypes.h>

#include "import/onnx/needs.h"
#include "import/onnx/tensor.h"
#include "tensor/json.h"
#include "tools/inspect/column.h"

typedef struct {
    const char *name;
    rf_tensor type;   /* has no dtype if we lack it */
    const char *role; /* of a variable */
} entry;

typedef RF_VECTOR(entry) entries;

typedef struct {
    rf_short_text op;
    const char *node; /* the first */
    size_t count;
} lack;

enum {
    INPUTS,
    VARIABLES,
    RESULTS,
    LISTS
};

typedef struct {
    entries lists[LISTS];
    RF_VECTOR(lack) lacks;
} survey;

static rf_status add_value(entries *list, const RfOx__ValueInfo *info)
{
    entry e = { .name = info->name };
    if (rf_onnx_describe_value(info, &e.type) != RF_OK)
        e.type = (rf_tensor){ .shape = RF_ANY_SHAPE };
    return RF_PUSH(*list, e) ? RF_OK : RF_ERR_MEMORY;
}

static rf_status add_variable(const rf_onnx_model *model, const char *text, entries *list)
{
    const rf_onnx_name *name = rf_map_get(&model->names, text);
    if (!name || !name->variable)
        return RF_OK;
    entry e = { name->variable, .role = name->role == RF_ONNX_PARAMETER ? "trained" : "statistic" };
    RF_TRY(rf_onnx_describe_tensor(name->stored, &e.type));
    return RF_PUSH(*list, e) ? RF_OK : RF_ERR_MEMORY;
}

static rf_status add_lack(const rf_onnx_model *model, const RfOx__Node *node, survey *s)
{
    const lack new = { rf_onnx_op_text(model, node), rf_onnx_node_name(node), 1 };
    for (size_t i = 0; i < s->lacks.count; i++) {
        if (strcmp(s->lacks.at[i].op.text, new.op.text) == 0) {
            s->lacks.at[i].count++;
            return RF_OK;
        }
    }
    return RF_PUSH(s->lacks, new) ? RF_OK : RF_ERR_MEMORY;
}

static rf_status take_survey(const rf_onnx_model *model, survey *s)
{
    const RfOx__Graph *graph = model->graph;
    for (size_t i = 0; i < graph->n_input; i++)
        if (!((const rf_onnx_name *)rf_map_get(&model->names, graph->input[i]->name))->stored)
            RF_TRY(add_value(&s->lists[INPUTS], graph->input[i]));
    for (size_t i = 0; i < graph->n_output; i++)
        RF_TRY(add_value(&s->lists[RESULTS], graph->output[i]));
    for (size_t i = 0; i < graph->n_initializer; i++)
        RF_TRY(add_variable(model, graph->initializer[i]->name, &s->lists[VARIABLES]));
    for (size_t n = 0; n < graph->n_node; n++) {
        if (graph->node[n]->n_output)
            RF_TRY(add_variable(model, graph->node[n]->output[0], &s->lists[VARIABLES]));
        if (!rf_onnx_supports(model, graph->node[n]))
            RF_TRY(add_lack(model, graph->node[n], s));
    }
    return RF_OK;
}

/* ---- For people ---- */

static void print_list(FILE *stream, const char *title, const entries *list)
{
    size_t name_width = 0, shape_width = 0;
    for (size_t i = 0; i < list->count; i++) {
        name_width = RF_MAX(name_width, strlen(list->at[i].name));
        shape_width = RF_MAX(shape_width, strlen(rf_shape_text(list->at[i].type.shape).text));
    }
    fprintf(stream, "\n%s: %zu\n", title, list->count);
    for (size_t i = 0; i < list->count; i++) {
        const entry *e = &list->at[i];
        rf_print_column(stream, e->name, name_width);
        fprintf(stream, "  %-11s", e->type.dtype ? rf_dtype_name(e->type.dtype) : "unsupported");
        fprintf(stream, "  %-*s%s%s\n", e->role ? (int)shape_width : 0,
                rf_shape_text(e->type.shape).text, e->role ? "  " : "", e->role ? e->role : "");
    }
}

static void print_text(FILE *stream, const char *path, const rf_onnx_model *model, const survey *s)
{
    rf_write_plain_text(stream, path);
    fprintf(stream, "\n  ONNX model of %zu nodes, opset %" PRId64 "%s\n", model->graph->n_node,
            model->opset, model->is_in_training_mode ? ", in training mode" : "");
    print_list(stream, "Inputs", &s->lists[INPUTS]);
    print_list(stream, "Variables", &s->lists[VARIABLES]);
    print_list(stream, "Results", &s->lists[RESULTS]);
    if (s->lacks.count)
        fprintf(stream, "\nUnsupported ops, which matter only to a run that needs them: %zu\n",
                s->lacks.count);
    else
        fputs("\nUnsupported ops: none\n", stream);
    for (size_t i = 0; i < s->lacks.count; i++) {
        const lack *l = &s->lacks.at[i];
        rf_print_column(stream, l->op.text, strlen(l->op.text));
        fputs(" (node \"", stream);
        rf_write_plain_text(stream, l->node);
        fprintf(stream, l->count > 1 ? "\" and %zu more)\n" : "\")\n", l->count - 1);
    }
}

/* ---- For programs ---- */

static json_t *list_json(const entries *list)
{
    json_t *out = json_array();
    for (size_t i = 0; i < list->count; i++) {
        const entry *e = &list->at[i];
        json_t *item = json_pack("{so}", "name", rf_json_text(e->name));
        if (e->type.dtype)
            rf_json_set_type(&item, e->type.dtype, e->type.shape);
        if (e->role)
            rf_json_set(&item, "role", rf_json_text(e->role));
        rf_json_append(&out, item);
    }
    return out;
}

static json_t *survey_json(const char *path, const rf_onnx_model *model, const survey *s)
{
    json_t *out = json_object(), *unsupported = json_array();
    for (const lack *l = s->lacks.at; l && l < s->lacks.at + s->lacks.count; l++)
        rf_json_append(&unsupported,
                       json_pack("{so so so}", "op", rf_json_text(l->op.text), "node",
                                 rf_json_text(l->node), "nodes", rf_json_size(l->count)));
    rf_json_set(&out, "path", rf_json_text(path));
    rf_json_set(&out, "kind", rf_json_text("graph"));
    rf_json_set(&out, "format", rf_json_text("ONNX"));
    rf_json_set(&out, "opset", json_integer(model->opset));
    rf_json_set(&out, "graph_nodes", rf_json_size(model->graph->n_node));
    rf_json_set(&out, "inputs", list_json(&s->lists[INPUTS]));
    rf_json_set(&out, "variables", list_json(&s->lists[VARIABLES]));
    rf_json_set(&out, "results", list_json(&s->lists[RESULTS]));
    rf_json_set(&out, "unsupported", unsupported);
    return out;
}

rf_status rf_inspect_onnx(const char *path, const rf_onnx_model *model, bool json, FILE *stream)
{
    survey s = { 0 };
    rf_status status = take_survey(model, &s);
    if (status == RF_OK && json)
        status = rf_json_print(stream, survey_json(path, model, &s), RF_JSON_INDENTED);
    else if (status == RF_OK)
        print_text(stream, path, model, &s);
    for (size_t i = 0; i < LISTS; i++)
        free(s.lists[i].at);
    free(s.lacks.at);
    return status;
}
