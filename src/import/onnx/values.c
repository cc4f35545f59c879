/* What stands for the names of the file, in each target. */
#include <string.h>

#include "import/onnx/importer.h"
#include "import/onnx/needs.h"
#include "import/onnx/tensor.h"

const int64_t rf_trial_batch_sizes[] = { 2, 1031 };

rf_status rf_onnx_define(rf_onnx_importer *im, rf_onnx_target *t, const char *name,
                         rf_operand operand)
{
    RF_TRY(rf_graph_status(t->g));
    rf_operand *copy = rf_pool_copy(&im->pool, &operand, 1, sizeof operand);
    return copy ? rf_map_put(&t->operands, name, copy) : RF_ERR_MEMORY;
}

rf_status rf_onnx_define_plain(rf_onnx_importer *im, rf_onnx_target *t, const char *name,
                               rf_value value)
{
    return rf_onnx_define(im, t, name, (rf_operand){ .plain = value });
}

/* ---- Inputs and initializers ---- */

static rf_value add_variable(rf_graph *g, const rf_onnx_name *name, rf_tensor value, bool is_trial)
{
    const rf_attr *attrs =
        RF_ATTRS(RF_ATTR_TYPE("dtype", value.dtype), RF_ATTR_SHAPE("shape", value.shape));
    rf_value variable =
        rf_graph_add(g, rf_op_def_find("VariableV2"), name->variable, NULL, 0, attrs);
    if (is_trial)
        return variable;
    rf_value assign = RF_NONE;
    RF_WITH (rf_scope_name(g, "onnx/stored"))
        assign = rf_assign(g, variable, rf_constant(g, value));
    if (assign.graph)
        g->nodes.at[variable.node]->initializer = g->nodes.at[assign.node];
    rf_collection_add(g, RF_GLOBAL_VARIABLES, variable);
    if (name->role == RF_ONNX_PARAMETER)
        rf_collection_add(g, RF_TRAINABLE_VARIABLES, variable);
    return variable;
}

rf_status rf_onnx_add_stored(rf_onnx_importer *im, const char *text, const rf_onnx_name *name)
{
    rf_tensor value;
    rf_pool_clear(&im->node_pool);
    rf_status status = rf_onnx_read_tensor(im->model, name->stored, &im->node_pool, &value);
    for (size_t i = im->first; i < RF_ONNX_TARGETS && status == RF_OK; i++) {
        rf_graph *g = im->targets[i].g;
        rf_value x = RF_NONE;
        if (name->variable && im->purpose != RF_IMPORT_TO_RUN) {
            x = add_variable(g, name, value, i != RF_REAL_GRAPH);
        } else {
            RF_WITH (rf_scope_name(g, "onnx/stored"))
                x = rf_constant(g, value);
        }
        status = rf_onnx_define_plain(im, &im->targets[i], text, x);
    }
    return status == RF_OK ? RF_OK : rf_error_wrap(status, "the initializer \"%s\"", text);
}

/* Gives the trials their own forms of a value of the real graph. */
static rf_status add_input(rf_onnx_importer *im, const char *name, rf_value value)
{
    const rf_tensor *tensor = rf_graph_tensor(im->targets[RF_REAL_GRAPH].g, value);
    RF_TRY(rf_onnx_define_plain(im, &im->targets[RF_REAL_GRAPH], name, value));
    for (size_t i = im->first; i < RF_REAL_GRAPH; i++) {
        rf_graph *g = im->targets[i].g;
        rf_shape shape = tensor->shape;
        if (shape.rank > 0 && shape.dims[0] == RF_UNKNOWN)
            shape.dims[0] = rf_trial_batch_sizes[i];
        RF_TRY(rf_onnx_define_plain(im, &im->targets[i], name,
                                    tensor->data ? rf_constant(g, *tensor)
                                                 : rf_placeholder(g, NULL, tensor->dtype, shape)));
    }
    return RF_OK;
}

rf_status rf_onnx_describe_input(const RfOx__ValueInfo *input, rf_tensor *out)
{
    rf_status status = rf_onnx_describe_value(input, out);
    return status == RF_OK ? RF_OK : rf_error_wrap(status, "the input \"%s\"", input->name);
}

static rf_status add_placeholder(rf_onnx_importer *im, const RfOx__ValueInfo *input)
{
    rf_tensor declared;
    RF_TRY(rf_onnx_describe_input(input, &declared));
    if (im->purpose != RF_IMPORT_TO_RUN)
        return rf_error(RF_ERR_ARGUMENT,
                        "the model needs its input \"%s\" (%s %s); give it data in model.inputs",
                        input->name, rf_dtype_name(declared.dtype),
                        rf_shape_text(declared.shape).text);
    const char *name = rf_name_check(input->name) == RF_OK ? input->name : NULL;
    return add_input(
        im, input->name,
        rf_placeholder(im->targets[RF_REAL_GRAPH].g, name, declared.dtype, declared.shape));
}

rf_status rf_onnx_add_given(rf_onnx_importer *im, const rf_import_input *input)
{
    const char *text;
    rf_edge edge;
    RF_TRY(rf_onnx_find(im->model, input->name ? input->name : "", &text));
    RF_TRY(rf_graph_edge(im->targets[RF_REAL_GRAPH].g, input->value, false, &edge));
    if (rf_map_get(&im->given, text))
        return rf_error(RF_ERR_ARGUMENT, "\"%s\" is given twice", text);
    const rf_onnx_name *name = rf_map_get(&im->model->names, text);
    if (name->input) /* refuses a type that we lack */
        RF_TRY(rf_onnx_describe_input(name->input, &(rf_tensor){ 0 }));
    RF_TRY(rf_map_put(&im->given, text, im));
    return add_input(im, text, input->value);
}

rf_status rf_onnx_provide(rf_onnx_importer *im, const char *text)
{
    if (rf_map_get(&im->targets[RF_REAL_GRAPH].operands, text))
        return RF_OK;
    const rf_onnx_name *name = rf_map_get(&im->model->names, text);
    if (name && name->stored)
        return rf_onnx_add_stored(im, text, name);
    if (name && name->input)
        return add_placeholder(im, name->input);
    return rf_error(RF_ERR_FORMAT, "nothing makes \"%s\" before it is used", text);
}

/* ---- What the trials show ---- */

rf_operand *rf_onnx_operand_of(const rf_onnx_importer *im, size_t which, const char *name)
{
    return rf_map_get(&im->targets[which].operands, name);
}

const rf_tensor *rf_onnx_value_of(const rf_onnx_importer *im, size_t which, const char *name)
{
    rf_value value = rf_onnx_operand_of(im, which, name)->plain;
    const rf_tensor *tensor = value.graph ? rf_graph_tensor(im->targets[which].g, value) : NULL;
    return tensor && tensor->data ? tensor : NULL;
}

rf_shape rf_onnx_shape_for_any_batch(const rf_onnx_importer *im, const char *name)
{
    rf_shape shape = rf_operand_shape(rf_onnx_operand_of(im, im->first, name));
    return im->first == RF_REAL_GRAPH
               ? shape
               : rf_shape_common(shape,
                                 rf_operand_shape(rf_onnx_operand_of(im, RF_LARGE_TRIAL, name)));
}

void rf_onnx_learn_from_trials(const rf_onnx_importer *im, const char *name, rf_operand *real)
{
    rf_graph *g = im->targets[RF_REAL_GRAPH].g;
    const rf_tensor *a = rf_onnx_value_of(im, RF_SMALL_TRIAL, name),
                    *b = rf_onnx_value_of(im, RF_LARGE_TRIAL, name);
    const rf_operand *small = rf_onnx_operand_of(im, RF_SMALL_TRIAL, name);
    const rf_operand *large = rf_onnx_operand_of(im, RF_LARGE_TRIAL, name);
    if (a && b && rf_shape_equal(a->shape, b->shape) &&
        memcmp(a->data, b->data, rf_tensor_bytes(a)) == 0) {
        if (!real->plain.graph || !rf_graph_tensor(g, real->plain)->data)
            *real = (rf_operand){ .plain = rf_constant(g, *a) };
    } else if (!real->was_made_last) {
        real->plain = rf_ensure_shape(g, real->plain, rf_onnx_shape_for_any_batch(im, name));
    } else if (small->was_made_last && large->was_made_last) {
        rf_shape shape = rf_shape_common(rf_value_shape(small->last), rf_value_shape(large->last));
        real->last = rf_ensure_shape(g, real->last, shape);
    }
}
