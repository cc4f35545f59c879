/* An IdentityN that saved_gradients.h has given a function. */
#include "ops/flow/custom_gradient.h"

#include "import/tensorflow/control/branches.h"
#include "import/tensorflow/files/functions.h"
#include "import/tensorflow/files/saved_gradients.h"
#include "import/tensorflow/pending_node.h"

static rf_int_list ints_attr(const rf_pending_node *p, const char *name)
{
    const RfPb__AttrValue *value = rf_file_node_attr(p->from, name);
    bool is_list = value && value->value_case == RF_PB__ATTR_VALUE__VALUE_LIST;
    return is_list ? (rf_int_list){ value->list->i, value->list->n_i } : (rf_int_list){ 0 };
}

/* Of any lengths, so that nothing which follows from the batch's size is built in. */
static rf_status add_arguments(const rf_pending_node *p, rf_importer *im, rf_int_list captured)
{
    size_t count = im->file->n_arguments, n_gradients = count - captured.count;
    for (size_t i = 0; i < count; i++) {
        size_t input = i < n_gradients ? i : (size_t)captured.at[i - n_gradients];
        if (captured.count > count || input >= p->spec.n_in)
            return rf_error(RF_ERR_FORMAT, "it takes other arguments than its node has");
        rf_tensor like = *rf_edge_tensor(p->in[input]);
        for (int axis = 0; axis < like.shape.rank; axis++)
            like.shape.dims[axis] = RF_UNKNOWN;
        rf_import_tensor argument = { 0 };
        RF_TRY(rf_function_add_argument(im->g, "argument", &like, &argument.edge));
        RF_TRY(rf_importer_alias(im, im->file->arguments[i], 0, argument));
    }
    return RF_OK;
}

static rf_status add_function(const rf_pending_node *p, rf_importer *im, rf_int_list captured)
{
    size_t count = im->file->n_results;
    im->of = rf_pool_alloc(&im->pool, im->file->n_nodes, sizeof *im->of);
    im->outputs = rf_pool_alloc(&im->pool, count, sizeof *im->outputs);
    rf_edge *results = rf_pool_alloc(&im->pool, count, sizeof *results);
    RF_TRY(im->of && im->outputs && results ? add_arguments(p, im, captured) : RF_ERR_MEMORY);
    for (size_t i = 0; i < count; i++)
        im->outputs[i] = (rf_file_edge){ im->file->results[i], 0 };
    RF_TRY(count ? im->add_outputs(im) : RF_OK);
    for (size_t i = 0; i < count; i++) {
        rf_import_tensor result;
        RF_TRY(rf_importer_tensor(im, im->outputs[i], &result));
        if (!(results[i] = result.edge).node)
            return rf_error(RF_ERR_UNSUPPORTED, "its result %zu has no value", i);
    }
    for (size_t id = im->file->n_arguments; id < im->g->nodes.count; id++)
        RF_TRY(rf_function_check_node(im->g->nodes.at[id]));
    return rf_function_add_results(im->g, results, count);
}

static rf_status import_function(rf_pending_node *p, const RfPb__FunctionRef *function,
                                 rf_int_list captured, rf_graph **out)
{
    rf_import_request request = { .options.ignore_devices = true };
    rf_importer im = {
        .request = &request,
        .allowance = p->im->allowance,
        .depth = p->im->depth + 1,
        .add_outputs = p->im->add_outputs,
        .add_frame = p->im->add_frame,
    };
    RF_TRY(rf_graph_file_function(p->im->file, function, &im.file));
    RF_TRY(rf_graph_create(out));
    im.g = *out;
    request.options.n_outputs = im.file->n_results;
    rf_branches branches = { im.g, .is_for_training = true };
    rf_map first_values = { 0 };
    im.branches = &branches;
    im.first_values = &first_values;
    rf_status status = add_function(p, &im, captured);
    rf_branches_release(&branches);
    rf_map_release(&first_values, NULL);
    p->im->allowance = im.allowance;
    rf_map_release(&im.last_writes, NULL);
    rf_map_release(&im.shared_variables, NULL);
    rf_pool_release(&im.pool);
    return status;
}

/* Only training needs the gradient, and none is needed where the node's own has been recognized. */
rf_status rf_lower_identity_n(rf_pending_node *p)
{
    RF_TRY(rf_pending_read_attrs(p));
    RF_TRY(rf_pending_connect(p));
    const RfPb__AttrValue *function = rf_file_node_attr(p->from, RF_GRADIENT_FUNCTION_ATTR);
    if (p->im->request->purpose != RF_IMPORT_TO_TRAIN ||
        !rf_attrs_find(p->attrs, RF_GRADIENT_ATTR) || !function ||
        function->value_case != RF_PB__ATTR_VALUE__VALUE_FUNC)
        return rf_pending_add(p);

    rf_int_list captured = ints_attr(p, RF_GRADIENT_CAPTURED_ATTR);
    rf_int_list targets = ints_attr(p, RF_GRADIENT_TARGETS_ATTR);
    rf_graph *f = NULL;
    rf_status status = import_function(p, function->func, captured, &f);
    p->spec.def = &rf_op_custom_gradient;
    p->spec.attrs = RF_ATTRS(RF_ATTR_FUNCTIONS(RF_FUNCTIONS_ATTR, &f, 1),
                             RF_ATTR_INTS("captured", captured.at, captured.count),
                             RF_ATTR_INTS("targets", targets.at, targets.count));
    status = status == RF_OK ? rf_pending_add(p) : rf_error_wrap(status, "its custom gradient");
    rf_graph_destroy(f);
    return status;
}
