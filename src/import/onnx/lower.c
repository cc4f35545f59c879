/* How each node of the file is added to the targets. */
#include "import/fusion/fusion.h"
#include "import/onnx/importer.h"
#include "import/onnx/needs.h"
#include "import/onnx/torch_notes.h"

/* ---- Nodes that have a rule ---- */

static void check_all_is_used(rf_rule_call *c)
{
    const RfOx__Node *node = c->node;
    for (size_t i = 0; i < node->n_attribute; i++)
        if (!(c->attributes_read >> i & 1))
            rf_rule_refuse(c, "the attribute %s is not supported", node->attribute[i]->name);
    for (size_t i = 0; i < node->n_input; i++)
        if (c->in[i].operand && !c->in[i].is_read)
            rf_rule_refuse(c, "input %zu, \"%s\", is not supported", i, node->input[i]);
    for (size_t i = 0; i < node->n_output; i++)
        if (rf_rule_wants(c, i) && !c->out[i].plain.graph && !c->out[i].last.graph &&
            !c->out[i].items)
            rf_rule_refuse(c, "output %zu, \"%s\", is not supported", i, node->output[i]);
}

/* PyTorch may or may not have stopped the gradient there, so we refuse to compute it. */
static void forbid_gradients(rf_rule_call *c)
{
    const rf_attr *attrs = RF_ATTRS(RF_ATTR_STRING(
        "message", "the node stood in a block such as torch.no_grad() or autocast(), and the file "
                   "does not say which; use detach() instead, or list the weights before it in "
                   "model.frozen"));
    for (rf_operand *out = c->out; out < c->out + c->node->n_output; out++) {
        rf_value *y = out->was_made_last ? &out->last : &out->plain;
        if (y->graph && rf_dtype_in(rf_value_dtype(*y), RF_ANY_FLOATS))
            *y = rf_rule_add(c, "PreventGradient", y, 1, attrs);
    }
}

static void fill_slots(const rf_onnx_importer *im, size_t which, rf_rule_call *c)
{
    for (size_t i = 0; i < c->node->n_input; i++) {
        const char *name = c->node->input[i];
        if (!*name)
            continue;
        c->in[i] = (rf_rule_slot){ .operand = rf_onnx_operand_of(im, which, name),
                                   .for_any_batch = rf_onnx_shape_for_any_batch(im, name),
                                   .example = rf_onnx_value_of(im, im->first, name) };
    }
}

static rf_status apply_rule(rf_onnx_importer *im, size_t which, const RfOx__Node *node,
                            const rf_rule *rule)
{
    rf_onnx_target *t = &im->targets[which];
    rf_pool_clear(&im->node_pool);
    rf_rule_call c = {
        .g = t->g,
        .pool = &im->node_pool,
        .model = im->model,
        .node = node,
        .wanted = &im->wanted,
        .target = rule->target,
        .purpose = im->purpose,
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
        rf_value y = rule->lower(&c);
        bool fuses = im->purpose == RF_IMPORT_TO_RUN && y.graph; /* the trainer does so later */
        rf_rule_set(&c, 0, fuses ? rf_fused_form(t->g, y) : y);
        check_all_is_used(&c);
        if (im->purpose == RF_IMPORT_TO_TRAIN && rf_torch_was_in_block(node))
            forbid_gradients(&c);
        status = rf_graph_status(t->g);
        for (size_t i = 0; i < node->n_output && status == RF_OK; i++) {
            const char *name = node->output[i];
            if (!rf_rule_wants(&c, i) || rf_map_get(&im->given, name))
                continue;
            if (which == RF_REAL_GRAPH && im->first != RF_REAL_GRAPH && !c.out[i].items)
                rf_onnx_learn_from_trials(im, name, &c.out[i]);
            status = rf_onnx_define(im, t, name, c.out[i]);
        }
    }
    if (status != RF_OK && which != RF_REAL_GRAPH)
        return rf_error_wrap(status, "with a batch of %d", (int)rf_trial_batch_sizes[which]);
    return status;
}

/* ---- Any node ---- */

static rf_status add_node(rf_onnx_importer *im, const RfOx__Node *node)
{
    const rf_onnx_name *first = rf_map_get(&im->model->names, node->output[0]);
    if (first && first->stored &&
        first->node == node) /* a copy of an initializer, which is one itself */
        return RF_OK;
    for (size_t i = 0; i < node->n_input; i++)
        if (*node->input[i])
            RF_TRY(rf_onnx_provide(im, node->input[i]));
    if (rf_onnx_node_is(node, "If"))
        return rf_onnx_add_if(im, node);
    if (!rf_onnx_supports(im->model, node))
        return rf_error(RF_ERR_UNSUPPORTED, "the op is not supported");
    const rf_rule *rule = rf_onnx_rule_of(im->model, node);
    if (!rule)
        return rf_onnx_add_loop(im, node);
    for (size_t which = im->first; which < RF_ONNX_TARGETS; which++)
        RF_TRY(apply_rule(im, which, node, rule));
    return RF_OK;
}

rf_status rf_onnx_add_nodes(rf_onnx_importer *im, const RfOx__Graph *graph)
{
    im->nodes_added += graph->n_node + 1;
    if (im->nodes_added > RF_ONNX_MAX_NODES + 1)
        return rf_error(RF_ERR_UNSUPPORTED, "unrolled, the model has more than %d nodes",
                        RF_ONNX_MAX_NODES);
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
