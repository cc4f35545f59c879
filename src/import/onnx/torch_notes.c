#include "import/onnx/torch_notes.h"

#include <string.h>

#define CALL "pkg.torch.onnx.fx_node"
#define TRACE "pkg.torch.onnx.stack_trace"
#define ATTENTION "aten.scaled_dot_product_attention.default"

/* Places among a call's arguments. */
enum {
    EMBEDDING_SCALES_GRADIENT = 3,
    INSTANCE_NORM_MEAN = 3,
    ATTENTION_DROPOUT = 4
};

static const char *note(const RfOx__Node *node, const char *key)
{
    for (size_t i = 0; i < node->n_metadata_props; i++)
        if (strcmp(node->metadata_props[i]->key, key) == 0)
            return node->metadata_props[i]->value;
    return "";
}

static bool starts_with(const char *text, const char *start)
{
    return strncmp(text, start, strlen(start)) == 0;
}

/* The note is a path through the modules, whose last word is the op. */
bool rf_onnx_node_stands_for(const RfOx__Node *node, const char *torch_op)
{
    const char *last = strrchr(note(node, "namespace"), ' ');
    return last && strcmp(last + 1, torch_op) == 0;
}

bool rf_onnx_node_was_training_batch_norm(const RfOx__Node *node)
{
    return rf_onnx_node_stands_for(node, "aten._native_batch_norm_legit_functional.default");
}

const char *rf_torch_argument(const RfOx__Node *node, int index)
{
    static const char opening[] = "](args = (";
    const char *at = strstr(note(node, CALL), opening);
    for (at = at ? at + strlen(opening) : ""; index > 0; index--) {
        at += strcspn(at, ",)");
        if (!starts_with(at, ", "))
            return "";
        at += strlen(", ");
    }
    return at;
}

/* Such a block is traced a second time, from generated code, and so loses the module's frames. */
bool rf_torch_was_in_block(const RfOx__Node *node)
{
    const char *trace = note(node, TRACE);
    return starts_with(trace, "File \"<eval_with_key>") && strstr(trace, " = torch.ops.");
}

/* ---- What the nodes lack ---- */

/* The calls that some node stands for, by their names with the '%'. Those of attention count only
 * if that node is their Dropout. */
static rf_status list_calls(const RfOx__Graph *graph, rf_pool *pool, rf_map *calls)
{
    for (size_t n = 0; n < graph->n_node; n++) {
        const RfOx__Node *node = graph->node[n];
        const char *call = note(node, CALL);
        if (!*call ||
            (rf_onnx_node_stands_for(node, ATTENTION) && !rf_onnx_node_is(node, "Dropout")))
            continue;
        char *name = rf_pool_format(pool, "%.*s", (int)strcspn(call, " "), call);
        RF_TRY(name ? rf_map_put(calls, name, name) : RF_ERR_MEMORY);
    }
    return RF_OK;
}

static bool is_listed(const rf_map *calls, const char *text)
{
    rf_short_text name;
    snprintf(name.text, sizeof name.text, "%.*s", (int)strcspn(text, " ,)]}"), text);
    return rf_map_get(calls, name.text);
}

/* A call is named after its op, as in "%detach" or "%detach_2". */
static bool has_lost_detach(const RfOx__Node *node, const rf_map *calls)
{
    for (const char *at = rf_torch_argument(node, 0); (at = strstr(at, "%detach")); at++) {
        const char *end = at + strlen("%detach");
        if (strchr(",)]}", end[strspn(end, "_0123456789")]) && !is_listed(calls, at))
            return true;
    }
    return false;
}

/* A trace has a frame for each forward(), with its line. An autograd.Function's follows its
 * apply(). */
static bool was_in_autograd_function(const RfOx__Node *node)
{
    const char *call = strstr(note(node, TRACE), ".apply(");
    return call && strstr(call, ", in forward\n");
}

/* The older exporter writes the first step's share of a cumulative average as the momentum. */
static bool was_cumulative_batch_norm(const rf_onnx_model *model, const RfOx__Node *node)
{
    const RfOx__Attribute *momentum = rf_onnx_node_attribute(node, "momentum");
    return model->is_from_pytorch && rf_onnx_node_is(node, "BatchNormalization") && momentum &&
           momentum->f == 0;
}

/* NULL if nothing is missing. */
static const char *find_loss(const rf_onnx_model *model, const RfOx__Node *node,
                             const rf_map *calls)
{
    if (was_in_autograd_function(node))
        return "is of an autograd.Function whose backward() the file lacks; write that with "
               "detach()";
    if (was_cumulative_batch_norm(model, node))
        return "is a batch norm that would keep only the last batch's statistics, as one with "
               "momentum=None is exported; give it a momentum below 1";
    if (has_lost_detach(node, calls))
        return "takes a tensor whose detach() PyTorch's optimizer has removed; export the model "
               "with optimize=False";
    if (rf_onnx_node_stands_for(node, ATTENTION) &&
        strtod(rf_torch_argument(node, ATTENTION_DROPOUT), NULL) > 0 &&
        !is_listed(calls, note(node, CALL)))
        return "is of an attention whose dropout the file lacks; export the model with "
               "optimize=False and an opset below 23";
    if (rf_onnx_node_stands_for(node, "aten.instance_norm.default") &&
        *rf_torch_argument(node, INSTANCE_NORM_MEAN) == '%' &&
        rf_onnx_node_is(node, "InstanceNormalization"))
        return "is an instance norm whose running statistics the file lacks; set "
               "track_running_stats=False";
    if (rf_onnx_node_stands_for(node, "aten.embedding.default") &&
        starts_with(rf_torch_argument(node, EMBEDDING_SCALES_GRADIENT), "True"))
        return "is an embedding that scales its gradient; set scale_grad_by_freq=False";
    return NULL;
}

rf_status rf_torch_check_notes(const rf_onnx_model *model, const char *remedy)
{
    rf_pool pool = { 0 };
    rf_map calls = { 0 };
    rf_status status = list_calls(model->graph, &pool, &calls);
    for (size_t n = 0; n < model->graph->n_node && status == RF_OK; n++) {
        const RfOx__Node *node = model->graph->node[n];
        const char *loss = find_loss(model, node, &calls);
        if (loss)
            status = rf_error(RF_ERR_UNSUPPORTED,
                              "the model would not train as in PyTorch: node \"%s\" %s, %s",
                              rf_onnx_node_name(node), loss, remedy);
    }
    rf_map_release(&calls, NULL);
    rf_pool_release(&pool);
    return status;
}
