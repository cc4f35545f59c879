/* An import from start to end. */
#include "import/onnx/import.h"

#include <string.h>

#include "import/onnx/importer.h"
#include "import/onnx/needs.h"
#include "import/onnx/tensor.h"
#include "import/onnx/weights.h"

/* names[i] is left NULL for the updates. */
static rf_status want_outputs(rf_onnx_importer *im, const rf_import_options *options,
                              const char **names, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        const char *name =
            options->n_outputs ? options->outputs[i] : im->model->graph->output[i]->name;
        if (name && strcmp(name, RF_ONNX_UPDATES) == 0) {
            RF_TRY(rf_onnx_check_weights(im->model));
            continue;
        }
        RF_TRY(rf_onnx_find(im->model, name ? name : "", &names[i]));
        RF_TRY(rf_map_put(&im->wanted, names[i], im));
    }
    return RF_OK;
}

/* A program that names no outputs finds the model's own in the graph, by their names. */
static rf_status deliver(rf_onnx_importer *im, const char *name, bool is_asked_for, rf_value *out)
{
    rf_onnx_target *t = &im->targets[RF_REAL_GRAPH];
    if (name)
        RF_TRY(rf_onnx_provide(im, name));
    rf_value value = name ? rf_operand_plain(t->g, rf_onnx_operand_of(im, RF_REAL_GRAPH, name))
                          : rf_group(t->g, t->updates.at, t->updates.count);
    if (name && !is_asked_for && rf_name_check(name) == RF_OK)
        rf_identity(t->g, name, value);
    if (out && is_asked_for)
        *out = value;
    return rf_graph_status(t->g);
}

static rf_status import(rf_onnx_importer *im, const rf_import_options *options, rf_value *outputs)
{
    if ((options->n_inputs && !options->inputs) || (options->n_outputs && !options->outputs))
        return rf_error(RF_ERR_ARGUMENT, "the list of inputs or of outputs is NULL");
    RF_TRY(rf_graph_status(im->targets[RF_REAL_GRAPH].g));
    im->targets[RF_REAL_GRAPH].g->allows_stages = true;
    for (size_t i = im->first; i < RF_REAL_GRAPH; i++)
        RF_TRY(rf_graph_create(&im->targets[i].g));
    size_t count = options->n_outputs ? options->n_outputs : im->model->graph->n_output;
    const char **names = rf_pool_alloc(&im->pool, count, sizeof *names);
    RF_TRY(names ? want_outputs(im, options, names, count) : RF_ERR_MEMORY);
    for (size_t i = 0; i < options->n_inputs; i++)
        RF_TRY(rf_onnx_add_given(im, &options->inputs[i]));
    RF_TRY(rf_onnx_find_needs(im->model, &im->given, &im->wanted));
    RF_TRY(rf_onnx_add_nodes(im, im->model->graph));
    for (size_t i = 0; i < count; i++)
        RF_TRY(deliver(im, names[i], options->n_outputs > 0, outputs ? &outputs[i] : NULL));
    return RF_OK;
}

rf_status rf_onnx_import(rf_onnx_model *model, rf_graph *g, const rf_import_options *options,
                         rf_import_purpose purpose, rf_value *outputs)
{
    rf_onnx_importer im = { .model = model,
                            .purpose = purpose,
                            .add_nodes = rf_onnx_add_nodes,
                            .targets[RF_REAL_GRAPH].g = rf_graph_resolve(g),
                            .first = purpose == RF_IMPORT_TO_RUN ? RF_REAL_GRAPH : RF_SMALL_TRIAL };
    if (!im.targets[RF_REAL_GRAPH].g)
        return RF_ERR_ARGUMENT;
    bool had_failed = im.targets[RF_REAL_GRAPH].g->failure.status != RF_OK;
    rf_status status = import(&im, options, outputs);
    if (!had_failed) /* an import reports its failure, and leaves the graph usable */
        rf_graph_clear_status(im.targets[RF_REAL_GRAPH].g);
    for (size_t i = 0; i < RF_ONNX_TARGETS; i++) {
        rf_graph_destroy(i == RF_REAL_GRAPH ? NULL : im.targets[i].g);
        rf_map_release(&im.targets[i].operands, NULL);
        free(im.targets[i].updates.at);
    }
    rf_map_release(&im.given, NULL);
    rf_map_release(&im.wanted, NULL);
    rf_map_release(&im.inner, NULL);
    rf_pool_release(&im.pool);
    rf_pool_release(&im.node_pool);
    return status;
}

rf_status rf_onnx_describe(const rf_onnx_model *model, const char *name, rf_tensor *out)
{
    const char *own;
    RF_TRY(rf_onnx_find(model, name, &own));
    const rf_onnx_name *found = rf_map_get(&model->names, own);
    if (found->input)
        return rf_onnx_describe_input(found->input, out);
    if (found->stored)
        return rf_onnx_describe_tensor(found->stored, out);
    return rf_error(RF_ERR_UNSUPPORTED, "\"%s\" is no input of the model", own);
}
