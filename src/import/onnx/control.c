/* If, Loop and Scan become RfCase and RfWhile. Those need every branch and every turn to have the
 * same shapes, and ONNX does not. So where the course of an If or a Loop is known now, the branch
 * that is taken, or each turn, is added in the node's place. */
#include "base/spelling.h"
#include "import/onnx/importer.h"
#include "import/onnx/weights.h"
#include "ops/flow/flow.h"
#include "ops/flow/lists.h"

#define MAX_TURNS 4096 /* that are unrolled */

/* ---- Inner graphs ---- */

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
    RF_TRY(im->add_nodes(im, graph));
    RF_TRY(mark_names(im, graph, NULL));
    for (size_t i = 0; i < graph->n_output; i++)
        RF_TRY(rf_onnx_provide(im, graph->output[i]->name));
    return RF_OK;
}

static rf_value plain(const rf_onnx_importer *im, size_t which, const char *name)
{
    return rf_operand_plain(im->targets[which].g, rf_onnx_operand_of(im, which, name));
}

static rf_value scalar(const rf_onnx_importer *im, size_t which, const char *name)
{
    return rf_reshape(im->targets[which].g, plain(im, which, name), RF_SCALAR);
}

/* False unless it is one bool or int64 that follows from constants and shapes. */
static bool is_known(const rf_onnx_importer *im, const char *name, int64_t *out)
{
    const rf_tensor *value = rf_onnx_value_of(im, RF_REAL_GRAPH, name);
    if (!value || rf_tensor_count(value) != 1 ||
        (value->dtype != RF_BOOL && value->dtype != RF_INT64))
        return false;
    *out = rf_tensor_int(value, 0);
    return true;
}

static rf_status edge_of(rf_graph *g, rf_value value, rf_edge *out)
{
    RF_TRY(rf_graph_status(g));
    return rf_graph_edge(g, value, false, out);
}

/* From the next node on. */
static rf_status open_region(rf_onnx_importer *im, size_t which, const RfOx__Node *node,
                             rf_region *out)
{
    rf_graph *g = im->targets[which].g;
    const char *own = rf_onnx_as_node_name(&im->pool, rf_onnx_node_name(node));
    *out = (rf_region){ g, own ? rf_pool_format(&im->pool, "onnx/%s", own) : NULL,
                        .first = g->nodes.count };
    return out->name ? RF_OK : RF_ERR_MEMORY;
}

/* The trials must have theirs first. */
static rf_status define_output(rf_onnx_importer *im, size_t which, const char *name,
                               rf_operand operand)
{
    if (!*name || rf_map_get(&im->given, name))
        return RF_OK;
    RF_TRY(rf_graph_status(im->targets[which].g));
    if (which == RF_REAL_GRAPH && im->first != RF_REAL_GRAPH && !operand.items)
        rf_onnx_learn_from_trials(im, name, &operand);
    return rf_onnx_define(im, &im->targets[which], name, operand);
}

/* ---- If ---- */

static rf_status add_branch(rf_onnx_importer *im, const RfOx__Node *node, bool holds,
                            const RfOx__Graph **out)
{
    RF_TRY(open_subgraph(im, node, holds ? "then_branch" : "else_branch", 0, node->n_output, out));
    return add_subgraph(im, *out);
}

static rf_status add_case(rf_onnx_importer *im, const RfOx__Node *node)
{
    const size_t count = node->n_output;
    rf_region regions[RF_ONNX_TARGETS] = { 0 };
    rf_edge conditions[RF_ONNX_TARGETS] = { 0 };
    rf_edge *results = rf_pool_alloc(&im->pool, RF_ONNX_TARGETS * count, 2 * sizeof *results);
    if (!results) /* [target, branch, output] */
        return RF_ERR_MEMORY;
    for (size_t t = im->first; t < RF_ONNX_TARGETS; t++) {
        RF_TRY(edge_of(im->targets[t].g, scalar(im, t, node->input[0]), &conditions[t]));
        if (rf_edge_tensor(conditions[t])->dtype != RF_BOOL)
            return rf_error(RF_ERR_FORMAT, "its condition is no bool");
        RF_TRY(open_region(im, t, node, &regions[t]));
    }
    for (size_t holds = 0; holds < 2; holds++) {
        const RfOx__Graph *branch;
        RF_TRY(add_branch(im, node, holds, &branch));
        for (size_t t = im->first; t < RF_ONNX_TARGETS; t++)
            for (size_t i = 0; i < count; i++)
                RF_TRY(edge_of(im->targets[t].g, plain(im, t, branch->output[i]->name),
                               &results[(2 * t + holds) * count + i]));
    }
    for (size_t t = im->first; t < RF_ONNX_TARGETS; t++) {
        rf_node *added;
        RF_TRY(
            rf_case_close(&regions[t], conditions[t], &results[2 * t * count], 2, count, &added));
        for (size_t i = 0; i < count; i++) {
            rf_value result = rf_edge_value(regions[t].g, (rf_edge){ added, (int)i });
            RF_TRY(define_output(im, t, node->output[i], (rf_operand){ .plain = result }));
        }
    }
    return RF_OK;
}

rf_status rf_onnx_add_if(rf_onnx_importer *im, const RfOx__Node *node)
{
    int64_t holds = 0;
    const RfOx__Graph *branch;
    if (node->n_input != 1 || !*node->input[0])
        return rf_error(RF_ERR_FORMAT, "it must have one input");
    if (!is_known(im, node->input[0], &holds))
        return add_case(im, node);
    RF_TRY(add_branch(im, node, holds, &branch));
    for (size_t t = im->first; t < RF_ONNX_TARGETS; t++)
        for (size_t i = 0; i < node->n_output; i++)
            RF_TRY(define_output(im, t, node->output[i],
                                 *rf_onnx_operand_of(im, t, branch->output[i]->name)));
    return RF_OK;
}

/* ---- Loop and Scan ---- */

/* A Loop's node and body have the trip and the condition before the state among their inputs, and
 * its body has the condition before its other outputs. A Scan has its sequences after the state.
 * The outputs after the state are stacked. */
typedef struct {
    const RfOx__Node *node;
    const RfOx__Graph *body;
    bool is_scan;
    size_t n_state, n_stacked, first_input, first_output;
} loop;

static rf_status open_loop(rf_onnx_importer *im, loop *l)
{
    const RfOx__Node *node = l->node;
    const char *known = l->is_scan ? "body num_scan_inputs scan_input_axes scan_input_directions "
                                     "scan_output_axes scan_output_directions"
                                   : "body";
    for (size_t i = 0; i < node->n_attribute; i++)
        if (!rf_word_in(node->attribute[i]->name, known))
            return rf_error(RF_ERR_UNSUPPORTED, "the attribute %s is not supported",
                            node->attribute[i]->name);
    if (node->n_input < l->first_input)
        return rf_error(RF_ERR_FORMAT, "it has too few inputs");
    for (size_t i = l->first_input; i < node->n_input; i++)
        if (!*node->input[i])
            return rf_error(RF_ERR_FORMAT, "input %zu is missing", i);
    const RfOx__Attribute *count = rf_onnx_node_attribute(node, "num_scan_inputs");
    if (l->is_scan && (!count || count->i < 1 || (uint64_t)count->i > node->n_input))
        return rf_error(RF_ERR_FORMAT, "num_scan_inputs does not fit its inputs");
    l->n_state = node->n_input - (l->is_scan ? (size_t)count->i : l->first_input);
    if (l->n_state > node->n_output)
        return rf_error(RF_ERR_FORMAT, "it has too few outputs");
    l->n_stacked = node->n_output - l->n_state;
    return open_subgraph(im, node, "body", node->n_input, l->first_output + node->n_output,
                         &l->body);
}

static rf_status define_turn(rf_onnx_importer *im, const loop *l, size_t which, rf_value turn)
{
    rf_onnx_target *t = &im->targets[which];
    RF_TRY(rf_onnx_define_plain(im, t, l->body->input[0]->name, turn));
    return rf_onnx_define_plain(im, t, l->body->input[1]->name, rf_scalar(t->g, RF_BOOL, 1));
}

/* What the body has made for that output of the node. */
static const char *result_name(const loop *l, size_t output)
{
    return l->body->output[l->first_output + output]->name;
}

/* ---- Unrolled ---- */

typedef struct {
    rf_operand *state; /* [target, n_state] */
    rf_value *stacked; /* [target, n_stacked, MAX_TURNS] */
} unrolling;

static rf_status take_turn(rf_onnx_importer *im, const loop *l, const unrolling *u, int64_t turn)
{
    for (size_t t = im->first; t < RF_ONNX_TARGETS; t++) {
        RF_TRY(define_turn(im, l, t, rf_scalar(im->targets[t].g, RF_INT64, (double)turn)));
        for (size_t i = 0; i < l->n_state; i++)
            RF_TRY(rf_onnx_define(im, &im->targets[t], l->body->input[l->first_input + i]->name,
                                  u->state[t * l->n_state + i]));
    }
    RF_TRY(add_subgraph(im, l->body));
    for (size_t t = im->first; t < RF_ONNX_TARGETS; t++) {
        for (size_t i = 0; i < l->n_state; i++)
            u->state[t * l->n_state + i] = *rf_onnx_operand_of(im, t, result_name(l, i));
        for (size_t i = 0; i < l->n_stacked; i++)
            u->stacked[(t * l->n_stacked + i) * MAX_TURNS + (size_t)turn] =
                plain(im, t, result_name(l, l->n_state + i));
    }
    return RF_OK;
}

/* Gives up where the course turns out to depend on data. No run then needs what it has added. */
static rf_status unroll(rf_onnx_importer *im, const loop *l, const unrolling *u, bool *is_done)
{
    const RfOx__Node *node = l->node;
    int64_t most = INT64_MAX, goes_on = true, turns = 0;
    if ((*node->input[0] && !is_known(im, node->input[0], &most)) ||
        (*node->input[1] && !is_known(im, node->input[1], &goes_on)) ||
        (most > MAX_TURNS && most < INT32_MAX)) /* an exporter's "no limit" is larger */
        return RF_OK;
    for (size_t t = im->first; t < RF_ONNX_TARGETS; t++)
        for (size_t i = 0; i < l->n_state; i++)
            u->state[t * l->n_state + i] =
                *rf_onnx_operand_of(im, t, node->input[l->first_input + i]);
    while (turns < most && goes_on) {
        if (turns == MAX_TURNS)
            return RF_OK;
        RF_TRY(take_turn(im, l, u, turns++));
        /* Runtimes heed the body's condition even if the node has none. */
        if (!is_known(im, l->body->output[0]->name, &goes_on))
            return RF_OK;
    }
    *is_done = turns || !l->n_stacked;
    for (size_t t = im->first; t < RF_ONNX_TARGETS && *is_done; t++) {
        for (size_t i = 0; i < l->n_state; i++)
            RF_TRY(define_output(im, t, node->output[i], u->state[t * l->n_state + i]));
        for (size_t i = 0; i < l->n_stacked; i++) {
            const rf_value *items = &u->stacked[(t * l->n_stacked + i) * MAX_TURNS];
            rf_operand all = { .plain = rf_stack(im->targets[t].g, items, (size_t)turns, 0) };
            RF_TRY(define_output(im, t, node->output[l->n_state + i], all));
        }
    }
    return RF_OK;
}

/* ---- As an RfWhile ---- */

/* It carries these, and then a value for each of the node's outputs. */
enum {
    TURN,
    GOES_ON,
    OUTPUTS
};

typedef struct {
    rf_region region;
    rf_value most; /* of turns, or RF_NONE */
    rf_carried *carried;
} open_while;

/* A Scan's axis or direction for one of its sequences. */
static int64_t scan_setting(const loop *l, const char *key, size_t index)
{
    const RfOx__Attribute *list = rf_onnx_node_attribute(l->node, key);
    return list && index < list->n_ints ? list->ints[index] : 0;
}

/* Where a turn reads or writes a sequence. */
static rf_value place_of(const open_while *w, bool is_backward)
{
    rf_graph *g = w->region.g;
    rf_value turn = rf_edge_value(g, w->carried[TURN].argument);
    return is_backward ? rf_subtract(g, rf_shift(g, w->most, -1), turn) : turn;
}

/* Moves an axis to the front, or the first axis there. */
static rf_value move_axis(rf_graph *g, rf_value x, int64_t given, bool to_front)
{
    int axis = 0;
    rf_ints order = { RF_MAX(rf_value_shape(x).rank, 0), { 0 } };
    if (!given || rf_graph_status(g) != RF_OK)
        return x;
    rf_graph_fail(g, rf_axis_resolve(given, order.count, &axis));
    for (int i = 0; i < order.count; i++)
        order.at[i] = i > axis ? i : to_front ? (i ? i - 1 : axis) : (i < axis ? i + 1 : 0);
    return rf_transpose(g, x, order);
}

/* Leaves each sequence, with its steps first, as the meaning of the body's input. */
static rf_status open_sequences(rf_onnx_importer *im, const loop *l, size_t which, rf_value *length)
{
    rf_onnx_target *t = &im->targets[which];
    rf_shape common = RF_SHAPE(RF_UNKNOWN);
    for (size_t i = l->n_state; i < l->node->n_input; i++) {
        rf_value x = move_axis(t->g, plain(im, which, l->node->input[i]),
                               scan_setting(l, "scan_input_axes", i - l->n_state), true);
        RF_TRY(rf_onnx_define_plain(im, t, l->body->input[i]->name, x));
        rf_shape shape = rf_value_shape(x);
        if (shape.rank < 1 || !rf_shape_merge(common, RF_SHAPE(shape.dims[0]), &common))
            return rf_error(RF_ERR_SHAPE, "its sequences must have one length");
        *length = rf_gather(t->g, rf_shape_of(t->g, x), rf_scalar(t->g, RF_INT64, 0), 0);
    }
    return RF_OK;
}

static rf_status carry(const open_while *w, size_t index, rf_value initial)
{
    rf_carried *value = &w->carried[index];
    RF_TRY(edge_of(w->region.g, initial, &value->initial));
    return rf_while_add_argument(w->region.g, w->region.name, value->initial, &value->argument);
}

static rf_status begin_while(rf_onnx_importer *im, const loop *l, size_t which, open_while *w)
{
    const RfOx__Node *node = l->node;
    rf_onnx_target *t = &im->targets[which];
    rf_graph *g = t->g;
    int64_t most = 0;
    w->most = RF_NONE;
    if (l->is_scan)
        RF_TRY(open_sequences(im, l, which, &w->most));
    else if (*node->input[0] && !(is_known(im, node->input[0], &most) && most >= INT32_MAX))
        w->most = scalar(im, which, node->input[0]);
    if (l->n_stacked && !w->most.graph)
        return rf_error(RF_ERR_UNSUPPORTED,
                        "a loop that collects results and ends by its data must have a trip count");
    w->carried = rf_pool_alloc(&im->pool, OUTPUTS + node->n_output, sizeof *w->carried);
    if (!w->carried)
        return RF_ERR_MEMORY;
    RF_TRY(open_region(im, which, node, &w->region));

    bool has_condition = !l->is_scan && *node->input[1];
    RF_TRY(carry(w, TURN, rf_scalar(g, RF_INT64, 0)));
    RF_TRY(carry(w, GOES_ON,
                 has_condition ? scalar(im, which, node->input[1]) : rf_scalar(g, RF_BOOL, 1)));
    for (size_t i = 0; i < l->n_state; i++) {
        RF_TRY(carry(w, OUTPUTS + i, plain(im, which, node->input[l->first_input + i])));
        RF_TRY(rf_onnx_define_plain(im, t, l->body->input[l->first_input + i]->name,
                                    rf_edge_value(g, w->carried[OUTPUTS + i].argument)));
    }
    for (size_t i = l->n_state; l->is_scan && i < node->n_input; i++) {
        const char *name = l->body->input[i]->name;
        rf_value place = place_of(w, scan_setting(l, "scan_input_directions", i - l->n_state));
        rf_value row =
            rf_graph_add(g, &rf_op_get_rows, NULL, RF_LIST(plain(im, which, name), place), NULL);
        RF_TRY(rf_onnx_define_plain(im, t, name, row));
    }
    return l->is_scan ? RF_OK : define_turn(im, l, which, place_of(w, false));
}

/* Carries a list, and gives it with this turn's item in it. */
static rf_value collect(const loop *l, const open_while *w, size_t output, rf_value item)
{
    rf_graph *g = w->region.g;
    const rf_attr *attrs = RF_ATTRS(RF_ATTR_TYPE("dtype", rf_value_dtype(item)));
    rf_value length = rf_maximum(g, w->most, rf_scalar(g, RF_INT64, 0));
    rf_value blank =
        rf_graph_add(g, &rf_op_new_list, NULL, RF_LIST(length, rf_scalar(g, RF_INT64, -1)), attrs);
    rf_status status = carry(w, OUTPUTS + output, blank);
    if (status != RF_OK)
        return rf_graph_fail(g, status);
    rf_value list = rf_edge_value(g, w->carried[OUTPUTS + output].argument);
    rf_value place = place_of(w, scan_setting(l, "scan_output_directions", output - l->n_state));
    return rf_graph_add(g, &rf_op_set_rows, NULL, RF_LIST(list, place, item), NULL);
}

/* A Loop's list has a row for each turn that it might have taken. */
static rf_value finish_list(const loop *l, const open_while *w, size_t output, rf_shape item)
{
    rf_graph *g = w->region.g;
    rf_value list = rf_edge_value(g, w->carried[OUTPUTS + output].last);
    list = rf_graph_add(g, &rf_op_list_tensor, NULL, &list, 1, NULL);
    rf_shape shape = RF_ANY_SHAPE;
    if (item.rank != RF_UNKNOWN)
        rf_graph_fail(g, rf_shape_splice(item, 0, 0, RF_SHAPE(RF_UNKNOWN), &shape));
    list = rf_ensure_shape(g, list, shape);
    if (l->is_scan)
        return move_axis(g, list, scan_setting(l, "scan_output_axes", output - l->n_state), false);
    const rf_value range[] = { rf_scalar(g, RF_INT64, 0), rf_edge_value(g, w->carried[TURN].last),
                               rf_scalar(g, RF_INT64, 1) };
    return rf_gather(g, list, rf_graph_add(g, rf_op_def_find("Range"), NULL, range, 3, NULL), 0);
}

static rf_status end_while(rf_onnx_importer *im, const loop *l, size_t which, const open_while *w)
{
    const RfOx__Node *node = l->node;
    rf_graph *g = w->region.g;
    rf_value turn = place_of(w, false), holds = rf_edge_value(g, w->carried[GOES_ON].argument);
    RF_TRY(edge_of(g, rf_add(g, turn, rf_scalar(g, RF_INT64, 1)), &w->carried[TURN].next));
    RF_TRY(edge_of(g, l->is_scan ? holds : scalar(im, which, l->body->output[0]->name),
                   &w->carried[GOES_ON].next));
    for (size_t i = 0; i < node->n_output; i++) {
        rf_value next = plain(im, which, result_name(l, i));
        next = i < l->n_state ? next : collect(l, w, i, next);
        RF_TRY(edge_of(g, next, &w->carried[OUTPUTS + i].next));
    }
    rf_edge condition;
    rf_node *added;
    holds = w->most.graph ? rf_logical_and(g, rf_less(g, turn, w->most), holds) : holds;
    RF_TRY(edge_of(g, holds, &condition));
    RF_TRY(rf_while_close(&w->region, condition, w->carried, OUTPUTS + node->n_output, &added));
    for (size_t i = 0; i < node->n_output; i++) {
        rf_shape item = rf_value_shape(plain(im, which, result_name(l, i)));
        rf_value last = i < l->n_state ? rf_edge_value(g, w->carried[OUTPUTS + i].last)
                                       : finish_list(l, w, i, item);
        RF_TRY(define_output(im, which, node->output[i], (rf_operand){ .plain = last }));
    }
    return RF_OK;
}

static rf_status add_while(rf_onnx_importer *im, const loop *l)
{
    open_while loops[RF_ONNX_TARGETS] = { 0 };
    const size_t first = im->first;
    for (size_t t = first; t < RF_ONNX_TARGETS; t++)
        RF_TRY(begin_while(im, l, t, &loops[t]));
    RF_TRY(add_subgraph(im, l->body));
    for (size_t t = first; t < RF_ONNX_TARGETS; t++)
        RF_TRY(end_while(im, l, t, &loops[t]));
    return RF_OK;
}

rf_status rf_onnx_add_loop(rf_onnx_importer *im, const RfOx__Node *node)
{
    bool is_scan = rf_onnx_node_is(node, "Scan"), is_done = false;
    loop l = { node, .is_scan = is_scan, .first_input = is_scan ? 0 : 2, .first_output = !is_scan };
    RF_TRY(open_loop(im, &l));
    if (is_scan)
        return add_while(im, &l);
    unrolling u = { rf_alloc(RF_ONNX_TARGETS * l.n_state, sizeof *u.state),
                    rf_alloc(RF_ONNX_TARGETS * l.n_stacked * MAX_TURNS, sizeof *u.stacked) };
    rf_status status = u.state && u.stacked ? unroll(im, &l, &u, &is_done) : RF_ERR_MEMORY;
    free(u.stacked);
    free(u.state);
    return status != RF_OK || is_done ? status : add_while(im, &l);
}
