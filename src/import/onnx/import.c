/* An import from start to end.
 *
 * Exporters compute shapes from the input's, so little is known of them while the batch size is
 * not. For training, each node is therefore first lowered in two trial graphs, of different batch
 * sizes. What is the same in both, a length or a whole value, is then known in the real one. */
#include "import/onnx/import.h"

#include <string.h>

#include "import/onnx/needs.h"
#include "import/onnx/tensor.h"

enum {
    SMALL_TRIAL,
    LARGE_TRIAL,
    REAL,
    TARGETS
};

static const int64_t trial_batch_sizes[] = { 2, 1031 };

typedef struct {
    rf_graph *g;
    rf_map operands; /* by the file's names */
    rf_updates updates;
} target;

typedef struct {
    rf_onnx_model *model;
    rf_import_purpose purpose;
    int64_t fixed_batch;
    target targets[TARGETS];
    size_t first; /* of the targets that are used */
    rf_map given, wanted;
    rf_pool pool, node_pool;
} importer;

static rf_status define(importer *im, target *t, const char *name, rf_operand operand)
{
    RF_TRY(rf_graph_status(t->g));
    rf_operand *copy = rf_pool_copy(&im->pool, &operand, 1, sizeof operand);
    return copy ? rf_map_put(&t->operands, name, copy) : RF_ERR_MEMORY;
}

static rf_status define_plain(importer *im, target *t, const char *name, rf_value value)
{
    return define(im, t, name, (rf_operand){ .plain = value });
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

static rf_status add_stored(importer *im, const char *text, const rf_onnx_name *name)
{
    rf_tensor value;
    rf_pool_clear(&im->node_pool);
    rf_status status = rf_onnx_read_tensor(im->model, name->stored, &im->node_pool, &value);
    for (size_t i = im->first; i < TARGETS && status == RF_OK; i++) {
        rf_graph *g = im->targets[i].g;
        rf_value x = RF_NONE;
        if (name->variable && im->purpose != RF_IMPORT_TO_RUN) {
            x = add_variable(g, name, value, i != REAL);
        } else {
            RF_WITH (rf_scope_name(g, "onnx/stored"))
                x = rf_constant(g, value);
        }
        status = define_plain(im, &im->targets[i], text, x);
    }
    return status == RF_OK ? RF_OK : rf_error_wrap(status, "the initializer \"%s\"", text);
}

/* Gives the trials their own forms of a value of the real graph. */
static rf_status add_input(importer *im, const char *name, rf_value value)
{
    const rf_tensor *tensor = rf_graph_tensor(im->targets[REAL].g, value);
    RF_TRY(define_plain(im, &im->targets[REAL], name, value));
    for (size_t i = im->first; i < REAL; i++) {
        rf_graph *g = im->targets[i].g;
        rf_shape shape = tensor->shape;
        if (shape.rank > 0 && shape.dims[0] == RF_UNKNOWN)
            shape.dims[0] = trial_batch_sizes[i];
        RF_TRY(define_plain(im, &im->targets[i], name,
                            tensor->data ? rf_constant(g, *tensor)
                                         : rf_placeholder(g, NULL, tensor->dtype, shape)));
    }
    return RF_OK;
}

static rf_status describe_input(const RfOx__ValueInfo *input, rf_tensor *out)
{
    rf_status status = rf_onnx_describe_value(input, out);
    return status == RF_OK ? RF_OK : rf_error_wrap(status, "the input \"%s\"", input->name);
}

static rf_status add_placeholder(importer *im, const RfOx__ValueInfo *input)
{
    rf_tensor declared;
    RF_TRY(describe_input(input, &declared));
    if (im->purpose != RF_IMPORT_TO_RUN)
        return rf_error(RF_ERR_ARGUMENT,
                        "the model needs its input \"%s\" (%s %s); give it data in model.inputs",
                        input->name, rf_dtype_name(declared.dtype),
                        rf_shape_text(declared.shape).text);
    const char *name = rf_name_check(input->name) == RF_OK ? input->name : NULL;
    return add_input(im, input->name,
                     rf_placeholder(im->targets[REAL].g, name, declared.dtype, declared.shape));
}

static rf_status add_given(importer *im, const rf_import_input *input)
{
    const char *text;
    rf_edge edge;
    RF_TRY(rf_onnx_find(im->model, input->name ? input->name : "", &text));
    RF_TRY(rf_graph_edge(im->targets[REAL].g, input->value, false, &edge));
    if (rf_map_get(&im->given, text))
        return rf_error(RF_ERR_ARGUMENT, "\"%s\" is given twice", text);
    const rf_onnx_name *name = rf_map_get(&im->model->names, text);
    rf_shape shape = rf_edge_tensor(edge)->shape;
    rf_tensor declared = { .shape = RF_ANY_SHAPE };
    if (name->input)
        RF_TRY(describe_input(name->input, &declared));
    if (im->first != REAL && declared.shape.rank > 0 && declared.shape.dims[0] > 0 &&
        shape.rank > 0 && shape.dims[0] == RF_UNKNOWN)
        im->fixed_batch = declared.shape.dims[0];
    RF_TRY(rf_map_put(&im->given, text, im));
    return add_input(im, text, input->value);
}

/* Adds the input or the initializer of that name, when it is first needed. */
static rf_status provide(importer *im, const char *text)
{
    if (rf_map_get(&im->targets[REAL].operands, text))
        return RF_OK;
    const rf_onnx_name *name = rf_map_get(&im->model->names, text);
    if (name && name->stored)
        return add_stored(im, text, name);
    if (name && name->input)
        return add_placeholder(im, name->input);
    return rf_error(RF_ERR_FORMAT, "nothing makes \"%s\" before it is used", text);
}

/* ---- What the trials show ---- */

static rf_operand *operand_of(const importer *im, size_t which, const char *name)
{
    return rf_map_get(&im->targets[which].operands, name);
}

/* NULL unless its value is known. */
static const rf_tensor *value_of(const importer *im, size_t which, const char *name)
{
    rf_value value = operand_of(im, which, name)->plain;
    const rf_tensor *tensor = value.graph ? rf_graph_tensor(im->targets[which].g, value) : NULL;
    return tensor && tensor->data ? tensor : NULL;
}

static rf_shape shape_for_any_batch(const importer *im, const char *name)
{
    rf_shape shape = rf_operand_shape(operand_of(im, im->first, name));
    return im->first == REAL
               ? shape
               : rf_shape_common(shape, rf_operand_shape(operand_of(im, LARGE_TRIAL, name)));
}

static void learn_from_trials(const importer *im, const char *name, rf_operand *real)
{
    rf_graph *g = im->targets[REAL].g;
    const rf_tensor *a = value_of(im, SMALL_TRIAL, name), *b = value_of(im, LARGE_TRIAL, name);
    const rf_operand *small = operand_of(im, SMALL_TRIAL, name);
    const rf_operand *large = operand_of(im, LARGE_TRIAL, name);
    if (a && b && rf_shape_equal(a->shape, b->shape) &&
        memcmp(a->data, b->data, rf_tensor_bytes(a)) == 0) {
        if (!real->plain.graph || !rf_graph_tensor(g, real->plain)->data)
            *real = (rf_operand){ .plain = rf_constant(g, *a) };
    } else if (!real->was_made_last) {
        real->plain = rf_ensure_shape(g, real->plain, shape_for_any_batch(im, name));
    } else if (small->was_made_last && large->was_made_last) {
        rf_shape shape = rf_shape_common(rf_value_shape(small->last), rf_value_shape(large->last));
        real->last = rf_ensure_shape(g, real->last, shape);
    }
}

/* ---- Nodes ---- */

static void check_all_is_used(rf_rule_call *c, const rf_map *wanted)
{
    const RfOx__Node *node = c->node;
    for (size_t i = 0; i < node->n_attribute; i++)
        if (!(c->attributes_read >> i & 1))
            rf_rule_refuse(c, "the attribute %s is not supported", node->attribute[i]->name);
    for (size_t i = 0; i < node->n_input; i++)
        if (c->in[i].operand && !c->in[i].is_read)
            rf_rule_refuse(c, "input %zu, \"%s\", is not supported", i, node->input[i]);
    for (size_t i = 0; i < node->n_output; i++)
        if (*node->output[i] && rf_map_get(wanted, node->output[i]) && !c->out[i].plain.graph &&
            !c->out[i].last.graph)
            rf_rule_refuse(c, "output %zu, \"%s\", is not supported", i, node->output[i]);
}

static void fill_slots(const importer *im, size_t which, rf_rule_call *c)
{
    int64_t merged_after = 0;
    for (size_t i = 0; i < c->node->n_input; i++) {
        const char *name = c->node->input[i];
        if (!*name)
            continue;
        c->in[i] = (rf_rule_slot){ .operand = operand_of(im, which, name),
                                   .for_any_batch = shape_for_any_batch(im, name),
                                   .example = value_of(im, im->first, name) };
        c->in[i].per_example = rf_shape_count(rf_operand_shape(operand_of(im, im->first, name))) /
                               trial_batch_sizes[SMALL_TRIAL];
        if (!rf_shape_is_known(c->in[i].for_any_batch))
            merged_after = RF_MAX(merged_after, c->in[i].operand->merged_after);
    }
    for (size_t i = 0; i < c->node->n_output; i++)
        c->out[i].merged_after = merged_after;
}

static rf_status apply_rule(importer *im, size_t which, const RfOx__Node *node, const rf_rule *rule)
{
    target *t = &im->targets[which];
    rf_pool_clear(&im->node_pool);
    rf_rule_call c = {
        .g = t->g,
        .pool = &im->node_pool,
        .model = im->model,
        .node = node,
        .target = rule->target,
        .purpose = im->purpose,
        .fixed_batch = im->fixed_batch,
        .updates = &t->updates,
        .in = rf_pool_alloc(&im->node_pool, node->n_input + 1, sizeof *c.in),
        .out = rf_pool_alloc(&im->node_pool, node->n_output + 1, sizeof *c.out),
    };
    const char *own = rf_onnx_as_node_name(&im->node_pool, rf_onnx_node_name(node));
    const char *scope = own ? rf_pool_format(&im->node_pool, "onnx/%s", own) : NULL;
    if (!c.in || !c.out || !scope)
        return RF_ERR_MEMORY;
    fill_slots(im, which, &c);
    rf_status status = RF_OK;
    RF_WITH (rf_scope_name(t->g, scope)) {
        rf_rule_set(&c, 0, rule->lower(&c));
        check_all_is_used(&c, &im->wanted);
        status = rf_graph_status(t->g);
        for (size_t i = 0; i < node->n_output && status == RF_OK; i++) {
            const char *name = node->output[i];
            if (!*name || !rf_map_get(&im->wanted, name) || rf_map_get(&im->given, name))
                continue;
            if (which == REAL && im->first != REAL)
                learn_from_trials(im, name, &c.out[i]);
            status = define(im, t, name, c.out[i]);
        }
    }
    if (status != RF_OK && which != REAL)
        return rf_error_wrap(status, "with a batch of %d", (int)trial_batch_sizes[which]);
    return status;
}

static rf_status add_nodes(importer *im, const RfOx__Graph *graph);

/* Only the branch that is taken is added, in the node's place. */
static rf_status add_branch(importer *im, const RfOx__Node *node)
{
    const rf_tensor *condition =
        node->n_input == 1 && *node->input[0] ? value_of(im, REAL, node->input[0]) : NULL;
    if (!condition || condition->dtype != RF_BOOL || rf_tensor_count(condition) != 1)
        return rf_error(RF_ERR_UNSUPPORTED,
                        "its condition must be one bool that follows from constants and shapes");
    const char *key = rf_tensor_int(condition, 0) ? "then_branch" : "else_branch";
    const RfOx__Graph *branch;
    RF_TRY(rf_onnx_model_subgraph(im->model, rf_onnx_node_attribute(node, key), &branch));
    if (branch->n_output != node->n_output)
        return rf_error(RF_ERR_FORMAT, "its %s has %zu outputs", key, branch->n_output);
    for (size_t i = 0; i < branch->n_initializer; i++)
        RF_TRY(add_stored(im, branch->initializer[i]->name,
                          &(rf_onnx_name){ .stored = branch->initializer[i] }));
    RF_TRY(add_nodes(im, branch));
    for (size_t i = 0; i < node->n_output; i++) {
        const char *result = branch->output[i]->name;
        RF_TRY(provide(im, result));
        for (size_t t = im->first; t < TARGETS && !rf_map_get(&im->given, node->output[i]); t++)
            RF_TRY(define(im, &im->targets[t], node->output[i], *operand_of(im, t, result)));
    }
    return RF_OK;
}

static rf_status add_node(importer *im, const RfOx__Node *node)
{
    const rf_onnx_name *first = rf_map_get(&im->model->names, node->output[0]);
    if (first && first->stored) /* a copy of an initializer, which is one itself */
        return RF_OK;
    for (size_t i = 0; i < node->n_input; i++)
        if (*node->input[i])
            RF_TRY(provide(im, node->input[i]));
    if (rf_onnx_node_is(node, "If"))
        return add_branch(im, node);
    const rf_rule *rule = rf_onnx_rule_of(im->model, node);
    if (!rule)
        return rf_error(RF_ERR_UNSUPPORTED, "the op is not supported");
    for (size_t which = im->first; which < TARGETS; which++)
        RF_TRY(apply_rule(im, which, node, rule));
    return RF_OK;
}

static rf_status add_nodes(importer *im, const RfOx__Graph *graph)
{
    for (size_t n = 0; n < graph->n_node; n++) {
        const RfOx__Node *node = graph->node[n];
        rf_status status =
            rf_onnx_node_is_wanted(node, &im->given, &im->wanted) ? add_node(im, node) : RF_OK;
        if (status != RF_OK)
            return rf_error_wrap(status, "node \"%s\" (%s)", rf_onnx_node_name(node),
                                 rf_onnx_op_text(im->model, node).text);
    }
    return RF_OK;
}

/* ---- The whole ---- */

/* names[i] is left NULL for the updates. */
static rf_status want_outputs(importer *im, const rf_import_options *options, const char **names,
                              size_t count)
{
    for (size_t i = 0; i < count; i++) {
        const char *name =
            options->n_outputs ? options->outputs[i] : im->model->graph->output[i]->name;
        if (name && strcmp(name, RF_ONNX_UPDATES) == 0)
            continue;
        RF_TRY(rf_onnx_find(im->model, name ? name : "", &names[i]));
        RF_TRY(rf_map_put(&im->wanted, names[i], im));
    }
    return RF_OK;
}

/* A program that names no outputs finds the model's own in the graph, by their names. */
static rf_status deliver(importer *im, const char *name, bool is_asked_for, rf_value *out)
{
    target *t = &im->targets[REAL];
    if (name)
        RF_TRY(provide(im, name));
    rf_value value = name ? rf_operand_plain(t->g, operand_of(im, REAL, name))
                          : rf_group(t->g, t->updates.at, t->updates.count);
    if (name && !is_asked_for && rf_name_check(name) == RF_OK)
        rf_identity(t->g, name, value);
    if (out && is_asked_for)
        *out = value;
    return rf_graph_status(t->g);
}

static rf_status import(importer *im, const rf_import_options *options, rf_value *outputs)
{
    if ((options->n_inputs && !options->inputs) || (options->n_outputs && !options->outputs))
        return rf_error(RF_ERR_ARGUMENT, "the list of inputs or of outputs is NULL");
    RF_TRY(rf_graph_status(im->targets[REAL].g));
    im->targets[REAL].g->allows_stages = true;
    for (size_t i = im->first; i < REAL; i++)
        RF_TRY(rf_graph_create(&im->targets[i].g));
    size_t count = options->n_outputs ? options->n_outputs : im->model->graph->n_output;
    const char **names = rf_pool_alloc(&im->pool, count, sizeof *names);
    RF_TRY(names ? want_outputs(im, options, names, count) : RF_ERR_MEMORY);
    for (size_t i = 0; i < options->n_inputs; i++)
        RF_TRY(add_given(im, &options->inputs[i]));
    RF_TRY(rf_onnx_find_needs(im->model, &im->given, &im->wanted));
    RF_TRY(add_nodes(im, im->model->graph));
    for (size_t i = 0; i < count; i++)
        RF_TRY(deliver(im, names[i], options->n_outputs > 0, outputs ? &outputs[i] : NULL));
    return RF_OK;
}

rf_status rf_onnx_import(rf_onnx_model *model, rf_graph *g, const rf_import_options *options,
                         rf_import_purpose purpose, rf_value *outputs)
{
    importer im = { .model = model,
                    .purpose = purpose,
                    .targets[REAL].g = rf_graph_resolve(g),
                    .first = purpose == RF_IMPORT_TO_RUN ? REAL : SMALL_TRIAL };
    if (!im.targets[REAL].g)
        return RF_ERR_ARGUMENT;
    bool had_failed = im.targets[REAL].g->failure.status != RF_OK;
    rf_status status = import(&im, options, outputs);
    if (!had_failed) /* an import reports its failure, and leaves the graph usable */
        rf_graph_clear_status(im.targets[REAL].g);
    for (size_t i = 0; i < TARGETS; i++) {
        rf_graph_destroy(i == REAL ? NULL : im.targets[i].g);
        rf_map_release(&im.targets[i].operands, NULL);
        free(im.targets[i].updates.at);
    }
    rf_map_release(&im.given, NULL);
    rf_map_release(&im.wanted, NULL);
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
        return describe_input(found->input, out);
    if (found->stored)
        return rf_onnx_describe_tensor(found->stored, out);
    return rf_error(RF_ERR_UNSUPPORTED, "\"%s\" is no input of the model", own);
}
