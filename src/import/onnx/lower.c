/* How each node of the file is added to the targets. */
#include "base/spelling.h"
#include "import/fusion/fusion.h"
#include "import/onnx/importer.h"
#include "import/onnx/needs.h"
#include "import/onnx/weights.h"

#define MAX_TURNS 4096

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

/* ---- Nodes that hold graphs. The branch that is taken, or each turn of a loop, is added in the
 * node's place. ---- */

static bool is_taken(const rf_onnx_importer *im, const char *name)
{
    return rf_map_get(&im->model->names, name) || rf_map_get(&im->inner, name);
}

/* Parameters and statistics are found, and an export leaves training mode, only in the main graph.
 */
static rf_status check_trainable(const rf_onnx_model *model, const RfOx__Graph *graph,
                                 const char *key)
{
    for (size_t n = 0; n < graph->n_node; n++) {
        const RfOx__Node *node = graph->node[n];
        if (rf_onnx_node_is(node, "BatchNormalization") ||
            (rf_onnx_node_is(node, "Dropout") && node->n_input > 2))
            return rf_error(RF_ERR_UNSUPPORTED,
                            "its %s holds node \"%s\" (%s), which can be trained only outside "
                            "loops and branches",
                            key, rf_onnx_node_name(node), node->op_type);
    }
    for (size_t i = 0; i < graph->n_initializer; i++)
        if (rf_onnx_is_inner_parameter(model, graph, graph->initializer[i]))
            return rf_error(RF_ERR_UNSUPPORTED,
                            "its %s holds the initializer \"%s\", which would not be trained; move "
                            "it to the main graph",
                            key, graph->initializer[i]->name);
    return RF_OK;
}

static rf_status open_subgraph(rf_onnx_importer *im, const RfOx__Node *node, const char *key,
                               size_t n_inputs, size_t n_outputs, const RfOx__Graph **out)
{
    RF_TRY(rf_onnx_model_subgraph(im->model, rf_onnx_node_attribute(node, key), out));
    const RfOx__Graph *graph = *out;
    if (graph->n_input != n_inputs || graph->n_output != n_outputs)
        return rf_error(RF_ERR_FORMAT,
                        "its %s has %zu inputs and %zu outputs, expected %zu and %zu", key,
                        graph->n_input, graph->n_output, n_inputs, n_outputs);
    for (size_t i = 0; i < graph->n_initializer; i++) {
        const RfOx__Tensor *stored = graph->initializer[i];
        if (is_taken(im, stored->name))
            return rf_error(RF_ERR_UNSUPPORTED, "its %s gives \"%s\" a second meaning", key,
                            stored->name);
        RF_TRY(rf_onnx_add_stored(im, stored->name, &(rf_onnx_name){ .stored = stored }));
    }
    for (size_t i = 0; i < graph->n_input; i++)
        if (is_taken(im, graph->input[i]->name))
            return rf_error(RF_ERR_UNSUPPORTED, "its %s gives \"%s\" a second meaning", key,
                            graph->input[i]->name);
    return im->purpose == RF_IMPORT_TO_TRAIN ? check_trainable(im->model, graph, key) : RF_OK;
}

/* A NULL mark frees the names again. */
static rf_status mark_names(rf_onnx_importer *im, const RfOx__Graph *graph, void *mark)
{
    for (size_t i = 0; i < graph->n_input; i++)
        RF_TRY(rf_map_put(&im->inner, graph->input[i]->name, mark));
    for (size_t i = 0; i < graph->n_initializer; i++)
        RF_TRY(rf_map_put(&im->inner, graph->initializer[i]->name, mark));
    for (size_t n = 0; n < graph->n_node; n++)
        for (size_t i = 0; i < graph->node[n]->n_output; i++)
            RF_TRY(rf_map_put(&im->inner, graph->node[n]->output[i], mark));
    return RF_OK;
}

static rf_status add_subgraph(rf_onnx_importer *im, const RfOx__Graph *graph)
{
    RF_TRY(mark_names(im, graph, im));
    RF_TRY(rf_onnx_add_nodes(im, graph));
    RF_TRY(mark_names(im, graph, NULL));
    for (size_t i = 0; i < graph->n_output; i++)
        RF_TRY(rf_onnx_provide(im, graph->output[i]->name));
    return RF_OK;
}

static rf_status define_output(rf_onnx_importer *im, size_t which, const char *name,
                               rf_operand operand)
{
    return !*name || rf_map_get(&im->given, name)
               ? RF_OK
               : rf_onnx_define(im, &im->targets[which], name, operand);
}

static rf_status read_control(const rf_onnx_importer *im, const char *name, int64_t *out)
{
    const rf_tensor *value = *name ? rf_onnx_value_of(im, RF_REAL_GRAPH, name) : NULL;
    if (!value || rf_tensor_count(value) != 1 ||
        (value->dtype != RF_BOOL && value->dtype != RF_INT64))
        return rf_error(RF_ERR_UNSUPPORTED,
                        "\"%s\" must be one bool or int64 that follows from constants and shapes",
                        name);
    *out = rf_tensor_int(value, 0);
    return RF_OK;
}

static rf_status add_branch(rf_onnx_importer *im, const RfOx__Node *node)
{
    int64_t holds = 0;
    const RfOx__Graph *branch;
    RF_TRY(read_control(im, node->n_input == 1 ? node->input[0] : "", &holds));
    RF_TRY(
        open_subgraph(im, node, holds ? "then_branch" : "else_branch", 0, node->n_output, &branch));
    RF_TRY(add_subgraph(im, branch));
    for (size_t t = im->first; t < RF_ONNX_TARGETS; t++)
        for (size_t i = 0; i < node->n_output; i++)
            RF_TRY(define_output(im, t, node->output[i],
                                 *rf_onnx_operand_of(im, t, branch->output[i]->name)));
    return RF_OK;
}

/* A Loop's node and body have the trip and the condition before the state among their inputs, and
 * its body has the condition before its other outputs. A Scan has its sequences after the state. */
typedef struct {
    const RfOx__Node *node;
    const RfOx__Graph *body;
    bool is_scan;
    size_t n_state, first_input, first_output;
    int64_t most_turns, goes_on;
    rf_operand *state; /* [target, n_state] */
    rf_value *stacked; /* [target, the other outputs, most_turns] */
} loop;

static rf_status plan_scan(const rf_onnx_importer *im, loop *l)
{
    const RfOx__Node *node = l->node;
    const RfOx__Attribute *count = rf_onnx_node_attribute(node, "num_scan_inputs");
    if (!count || count->i < 1 || (uint64_t)count->i > node->n_input)
        return rf_error(RF_ERR_FORMAT, "num_scan_inputs does not fit its inputs");
    l->n_state = node->n_input - (size_t)count->i;
    for (size_t i = l->n_state; i < node->n_input; i++) {
        rf_shape shape = rf_onnx_shape_for_any_batch(im, node->input[i]);
        if (shape.rank < 1 || shape.dims[0] == RF_UNKNOWN ||
            (i > l->n_state && shape.dims[0] != l->most_turns))
            return rf_error(RF_ERR_UNSUPPORTED, "its sequences must have one known length");
        l->most_turns = shape.dims[0];
    }
    return RF_OK;
}

static rf_status plan_loop(rf_onnx_importer *im, loop *l)
{
    const RfOx__Node *node = l->node;
    for (size_t i = 0; i < node->n_attribute; i++) {
        const RfOx__Attribute *a = node->attribute[i];
        bool is_default = a->n_ints > 0; /* a Scan's axes and directions */
        for (size_t j = 0; j < a->n_ints; j++)
            is_default &= a->ints[j] == 0;
        if (!is_default && !rf_word_in(a->name, "body num_scan_inputs"))
            return rf_error(RF_ERR_UNSUPPORTED, "the attribute %s is not supported", a->name);
    }
    if (node->n_input < l->first_input)
        return rf_error(RF_ERR_FORMAT, "it has too few inputs");
    for (size_t i = l->first_input; i < node->n_input; i++)
        if (!*node->input[i])
            return rf_error(RF_ERR_FORMAT, "input %zu is missing", i);
    l->n_state = node->n_input - l->first_input;
    if (l->is_scan)
        RF_TRY(plan_scan(im, l));
    if (!l->is_scan && *node->input[0])
        RF_TRY(read_control(im, node->input[0], &l->most_turns));
    if (!l->is_scan && *node->input[1])
        RF_TRY(read_control(im, node->input[1], &l->goes_on));
    if (l->n_state > node->n_output)
        return rf_error(RF_ERR_FORMAT, "it has too few outputs");
    return open_subgraph(im, node, "body", node->n_input, l->first_output + node->n_output,
                         &l->body);
}

static rf_status begin_turn(rf_onnx_importer *im, const loop *l, size_t which, int64_t turn)
{
    rf_onnx_target *t = &im->targets[which];
    RfOx__ValueInfo *const *in = l->body->input;
    rf_value number = rf_scalar(t->g, RF_INT64, (double)turn);
    if (!l->is_scan) {
        RF_TRY(rf_onnx_define_plain(im, t, in[0]->name, number));
        RF_TRY(rf_onnx_define_plain(im, t, in[1]->name, rf_scalar(t->g, RF_BOOL, 1)));
    }
    for (size_t i = 0; i < l->n_state; i++)
        RF_TRY(
            rf_onnx_define(im, t, in[l->first_input + i]->name, l->state[which * l->n_state + i]));
    for (size_t i = l->n_state; l->is_scan && i < l->node->n_input; i++) {
        rf_value sequence =
            rf_operand_plain(t->g, rf_onnx_operand_of(im, which, l->node->input[i]));
        RF_TRY(rf_onnx_define_plain(im, t, in[i]->name, rf_gather(t->g, sequence, number, 0)));
    }
    return RF_OK;
}

static rf_value *stacked_values(const loop *l, size_t which, size_t output)
{
    size_t count = l->node->n_output - l->n_state;
    return l->stacked + (which * count + output - l->n_state) * MAX_TURNS;
}

static rf_status take_turn(rf_onnx_importer *im, loop *l, int64_t turn)
{
    if (turn == MAX_TURNS)
        return rf_error(RF_ERR_UNSUPPORTED, "a loop is unrolled, and may have at most %d turns",
                        MAX_TURNS);
    for (size_t t = im->first; t < RF_ONNX_TARGETS; t++)
        RF_TRY(begin_turn(im, l, t, turn));
    RF_TRY(add_subgraph(im, l->body));
    for (size_t t = im->first; t < RF_ONNX_TARGETS; t++) {
        for (size_t i = 0; i < l->node->n_output; i++) {
            rf_operand *result =
                rf_onnx_operand_of(im, t, l->body->output[l->first_output + i]->name);
            if (i < l->n_state)
                l->state[t * l->n_state + i] = *result;
            else
                stacked_values(l, t, i)[turn] = rf_operand_plain(im->targets[t].g, result);
        }
    }
    /* Runtimes heed the body's condition even if the node has none, so it must always be known. */
    return l->is_scan ? RF_OK : read_control(im, l->body->output[0]->name, &l->goes_on);
}

static rf_status add_loop(rf_onnx_importer *im, const RfOx__Node *node)
{
    bool is_scan = rf_onnx_node_is(node, "Scan");
    loop l = { node,
               .is_scan = is_scan,
               .first_input = is_scan ? 0 : 2,
               .first_output = !is_scan,
               .most_turns = INT64_MAX,
               .goes_on = true };
    RF_TRY(plan_loop(im, &l));
    size_t n_stacked = node->n_output - l.n_state;
    l.state = rf_pool_alloc(&im->pool, RF_ONNX_TARGETS * l.n_state, sizeof *l.state);
    l.stacked = rf_alloc(RF_ONNX_TARGETS * n_stacked * MAX_TURNS, sizeof *l.stacked);
    rf_status status = l.state && l.stacked ? RF_OK : RF_ERR_MEMORY;
    for (size_t t = im->first; t < RF_ONNX_TARGETS && status == RF_OK; t++)
        for (size_t i = 0; i < l.n_state; i++)
            l.state[t * l.n_state + i] = *rf_onnx_operand_of(im, t, node->input[l.first_input + i]);
    int64_t turns = 0;
    while (status == RF_OK && turns < l.most_turns && l.goes_on)
        status = take_turn(im, &l, turns++);
    if (status == RF_OK && !turns && n_stacked)
        status = rf_error(RF_ERR_UNSUPPORTED, "a loop that collects results must have a turn");
    for (size_t t = im->first; t < RF_ONNX_TARGETS; t++) {
        for (size_t i = 0; i < node->n_output && status == RF_OK; i++) {
            rf_operand result = { 0 };
            if (i < l.n_state)
                result = l.state[t * l.n_state + i];
            else
                result.plain =
                    rf_stack(im->targets[t].g, stacked_values(&l, t, i), (size_t)turns, 0);
            status = define_output(im, t, node->output[i], result);
        }
    }
    free(l.stacked);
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
        return add_branch(im, node);
    if (!rf_onnx_supports(im->model, node))
        return rf_error(RF_ERR_UNSUPPORTED, "the op is not supported");
    const rf_rule *rule = rf_onnx_rule_of(im->model, node);
    if (!rule)
        return add_loop(im, node);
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
