/* Finds the inputs and outputs of an import among the file's nodes. */
#include "import/tensorflow/importer.h"

rf_edge rf_importer_replacement(const rf_importer *im, rf_file_edge edge)
{
    const rf_import_options *options = &im->request->options;
    int index =
        edge.index == RF_WHOLE_NODE && rf_file_node_is_placeholder(edge.node) ? 0 : edge.index;
    for (size_t i = 0; im->of[edge.node->id].is_replaced && i < options->n_inputs; i++) {
        rf_value value = options->inputs[i].value;
        if (im->inputs[i].node == edge.node && im->inputs[i].index == index)
            return (rf_edge){ im->g->nodes.at[value.node], value.output };
    }
    return (rf_edge){ 0 };
}

static rf_status find_input(rf_importer *im, size_t i)
{
    const rf_import_input *input = &im->request->options.inputs[i];
    if (!input->name)
        return rf_error(RF_ERR_ARGUMENT, "input %zu has no name", i);
    rf_edge value;
    rf_file_edge edge;
    RF_TRY(rf_graph_file_find_tensor(im->file, input->name, &edge));
    rf_status status = rf_graph_edge(im->g, input->value, false, &value);
    if (status != RF_OK)
        return rf_error_wrap(status, "the input \"%s\"", input->name);
    if (rf_importer_replacement(im, edge).node)
        return rf_error(RF_ERR_ARGUMENT, "\"%s\" is given twice", input->name);
    im->inputs[i] = edge;
    im->of[edge.node->id].is_replaced = true;
    return RF_OK;
}

rf_status rf_importer_read_request(rf_importer *im)
{
    const rf_import_options *options = &im->request->options;
    if ((options->n_inputs && !options->inputs) || (options->n_outputs && !options->outputs))
        return rf_error(RF_ERR_ARGUMENT, "the list of inputs or of outputs is NULL");
    im->of = rf_pool_alloc(&im->pool, im->file->n_nodes, sizeof *im->of);
    im->inputs = rf_pool_alloc(&im->pool, options->n_inputs, sizeof *im->inputs);
    im->outputs = rf_pool_alloc(&im->pool, options->n_outputs, sizeof *im->outputs);
    if (!im->of || !im->inputs || !im->outputs)
        return RF_ERR_MEMORY;
    for (size_t i = 0; i < options->n_inputs; i++)
        RF_TRY(find_input(im, i));
    for (size_t i = 0; i < options->n_outputs; i++) {
        if (!options->outputs[i])
            return rf_error(RF_ERR_ARGUMENT, "output %zu has no name", i);
        RF_TRY(rf_graph_file_find(im->file, options->outputs[i], &im->outputs[i]));
    }
    return RF_OK;
}

rf_status rf_importer_tensor(const rf_importer *im, rf_file_edge edge, rf_import_tensor *out)
{
    const rf_import_entry *maker = &im->of[edge.node->id];
    rf_edge given = rf_importer_replacement(im, edge);
    *out = (rf_import_tensor){ 0 };
    if (given.node) {
        out->edge = given;
        out->variable = rf_node_is(given.node, RF_OP_VARIABLE) ? given.node : NULL;
    } else if (maker->state == RF_IMPORT_ADDED && edge.index == RF_WHOLE_NODE) {
        out->edge.node = maker->node;
    } else if (maker->state == RF_IMPORT_ADDED) {
        if (edge.index >= (int)maker->n_out)
            return rf_error(RF_ERR_FORMAT,
                            "its input \"%s:%d\" is missing: that %s has %zu output%s",
                            edge.node->name, edge.index, edge.node->op, maker->n_out,
                            maker->n_out == 1 ? "" : "s");
        *out = maker->out[edge.index];
    }
    return RF_OK;
}
