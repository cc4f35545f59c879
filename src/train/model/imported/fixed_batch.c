#include "train/model/imported/fixed_batch.h"

#include <inttypes.h>
#include <string.h>

#include "graph/function.h"
#include "ops/basic.h"
#include "ops/flow/flow.h"
#include "ops/shape.h"

/* A prime, so the axis that holds the batch is the one whose length it divides. */
#define TRIAL_SIZE 1031

typedef struct rf_freed_node {
    bool is_freed;
    int axis;       /* of the result, that holds the batch */
    rf_shape shape; /* of the result, for the file's batch size */
} freed_node;

static bool is_noise(const rf_node *node)
{
    return (rf_node_is(node, RF_OP_RANDOM) || strstr(node->def->name, "Stateless")) && node->n_in &&
           strcmp(node->def->inputs[0].name, "shape") == 0;
}

/* The input that gives the result's shape, or a Tile's multiples; -1 for other ops. */
static int shape_input(const rf_node *node)
{
    if (RF_NODE_OP_IS(node, "Reshape", "BroadcastTo", "Tile"))
        return 1;
    return RF_NODE_OP_IS(node, "Fill") || is_noise(node) ? 0 : -1;
}

static bool is_known(const rf_node *node)
{
    return node->n_out == 1 && node->out[0].data;
}

/* ---- Applying ---- */

/* [shape.rank], with the batch's size on the axis. */
static rf_value lengths_for_batch(const rf_graph_path *path, rf_copy *copy, freed_node freed,
                                  rf_dtype dtype)
{
    rf_graph *g = copy->to;
    rf_value rows = rf_shape_of(g, rf_copy_get(copy, (rf_edge){ path->fixed_input, 0 }));
    rf_value size = rf_cast(g, rf_slice(g, rows, RF_INTS(0), RF_INTS(1)), RF_INT64);
    int64_t on_axis[RF_MAX_RANK] = { 0 };
    on_axis[freed.axis] = 1;
    freed.shape.dims[freed.axis] = 0;
    rf_value others = rf_int_vector(g, freed.shape.dims, freed.shape.rank);
    rf_value own = rf_multiply(g, size, rf_int_vector(g, on_axis, freed.shape.rank));
    return rf_cast(g, rf_add(g, others, own), dtype);
}

static rf_value stretch(const rf_graph_path *path, rf_copy *copy, freed_node freed, rf_value x)
{
    rf_graph *g = copy->to;
    rf_value one = rf_gather(g, x, rf_int_vector(g, (int64_t[]){ 0 }, 1), freed.axis);
    return rf_broadcast_to(g, one, lengths_for_batch(path, copy, freed, RF_INT32));
}

void rf_fixed_batch_adjust_inputs(const rf_graph_path *path, rf_copy *copy, const rf_node *old,
                                  rf_value *in)
{
    if (!path->freed)
        return;
    for (size_t i = 0; i < old->n_in; i++)
        if (is_known(old->in[i].node) && path->freed[old->in[i].node->id].is_freed)
            in[i] = stretch(path, copy, path->freed[old->in[i].node->id], in[i]);
    freed_node own = path->freed[old->id];
    if (!own.is_freed || is_known(old))
        return;
    rf_value *shape = &in[shape_input(old)];
    rf_dtype dtype = rf_value_dtype(*shape);
    if (RF_NODE_OP_IS(old, "Reshape")) {
        own.shape.dims[own.axis] = -1;
        *shape = rf_cast(copy->to, rf_int_vector(copy->to, own.shape.dims, own.shape.rank), dtype);
    } else {
        *shape = lengths_for_batch(path, copy, own, dtype);
    }
}

/* ---- Finding what to free ---- */

typedef struct {
    rf_graph_path *path;
    const rf_node *failed; /* the node that the trial stopped at */
    bool *varies;          /* by node: in the trial, its shape holds the batch */
    /* By node: once a Reshape has merged the batch into a longer axis, the length of the axes that
     * went before it there. Otherwise 0. */
    int64_t *merged_after;
} search;

/* False unless the node's shape input is known for the file's batch size. */
static bool read_lengths(const rf_graph_path *path, const rf_node *node, rf_shape *out)
{
    int input = shape_input(node);
    const rf_tensor *lengths = input < 0 ? NULL : rf_edge_tensor(node->in[input]);
    if (lengths && path->forgotten && node->in[input].index == 0)
        lengths = &path->forgotten[node->in[input].node->id];
    if (!lengths || !lengths->data || rf_tensor_count(lengths) > RF_MAX_RANK)
        return false;
    out->rank = (int)rf_tensor_count(lengths);
    for (int i = 0; i < out->rank; i++)
        out->dims[i] = rf_tensor_int(lengths, (size_t)i);
    return true;
}

static int batch_axis(rf_shape shape)
{
    for (int i = 0; i < shape.rank; i++)
        if (shape.dims[i] > 0 && shape.dims[i] % TRIAL_SIZE == 0)
            return i;
    return -1;
}

/* Whether the trial has computed these lengths from its batch, so that they need no freeing. */
static bool follows_batch(rf_value lengths)
{
    const rf_tensor *known = rf_graph_tensor(rf_graph_of(lengths), lengths);
    rf_shape shape;
    return known && known->data && rf_shape_read(known, "shape", &shape) == RF_OK &&
           batch_axis(shape) >= 0;
}

/* The axis of `to` that has `outer` elements' worth of axes before the batch, or -1. With a batch
 * of 1, several may do. One of length 1 is the batch itself. Failing that, the batch joins the axis
 * after it, as in [1, T, E] to [T, E], unless that is the last, the features, as in [T, 1, E] to
 * [T, E]. */
static int choose_axis(rf_shape to, int64_t outer, int64_t size)
{
    int best = -1;
    for (int i = 0; i < to.rank; i++) {
        int64_t before = (int64_t)rf_shape_product(to, 0, i);
        if (outer % before != 0 || to.dims[i] % size != 0 || to.dims[i] / size % (outer / before))
            continue;
        if (to.dims[i] == size && before == outer)
            return i;
        if (best < 0 || (before == outer && i + 1 < to.rank))
            best = i;
    }
    return best;
}

/* In memory a tensor is [outer, batch, inner], and a Reshape keeps that order. */
static void free_reshape(search *s, const rf_node *node, const rf_value *in)
{
    const rf_shape from = rf_value_shape(in[0]);
    const int64_t size = s->path->fixed_size;
    int before = batch_axis(from), open = -1;
    rf_shape to;
    if (before < 0 || rf_shape_count(from) <= 0 || !read_lengths(s->path, node, &to) ||
        rf_shape_check(to) != RF_OK)
        return;
    int64_t count = rf_shape_count(from) / TRIAL_SIZE, given = 1;
    for (int i = 0; i < to.rank; i++) {
        open = to.dims[i] == -1 ? i : open;
        given *= to.dims[i] == -1 ? 1 : to.dims[i];
    }
    if (__builtin_mul_overflow(count, size, &count) || !given)
        return;
    if (open >= 0)
        to.dims[open] = count / given;
    int64_t outer = (int64_t)rf_shape_product(from, 0, before) *
                    RF_MAX(s->merged_after[node->in[0].node->id], 1);
    int chosen = rf_shape_count(to) == count ? choose_axis(to, outer, size) : -1;
    if (chosen < 0)
        return;
    s->merged_after[node->id] = outer / (int64_t)rf_shape_product(to, 0, chosen);
    if (chosen != open && !follows_batch(in[1]))
        s->path->freed[node->id] = (freed_node){ true, chosen, to };
}

static bool is_same_along(const rf_tensor *x, int axis)
{
    size_t bytes = rf_shape_product(x->shape, axis + 1, x->shape.rank) * rf_dtype_size(x->dtype);
    size_t length = (size_t)x->shape.dims[axis];
    for (size_t i = 0; i < rf_shape_product(x->shape, 0, axis + 1); i++)
        if (memcmp((char *)x->data + i * bytes, (char *)x->data + (i - i % length) * bytes,
                   bytes) != 0)
            return false;
    return true;
}

/* Frees a constant or a filled tensor that has the file's batch size on an axis. */
static bool free_source(search *s, const rf_node *node)
{
    rf_shape shape;
    if (is_known(node))
        shape = node->out[0].shape;
    else if (RF_NODE_OP_IS(node, "Reshape") || !read_lengths(s->path, node, &shape))
        return false;
    for (int i = 0; i < shape.rank && !s->path->freed[node->id].is_freed; i++) {
        if (shape.dims[i] == s->path->fixed_size &&
            (!is_known(node) || is_same_along(node->out, i))) {
            s->path->freed[node->id] = (freed_node){ true, i, shape };
            return true;
        }
    }
    return false;
}

static bool could_hold_batch(const search *s, rf_edge edge)
{
    rf_shape shape = rf_edge_tensor(edge)->shape;
    for (int i = 0; i < shape.rank; i++)
        if (shape.dims[i] == s->path->fixed_size)
            return !s->varies[edge.node->id];
    return false;
}

/* Frees the nearest source of a tensor that kept the file's size, and so made the trial fail. */
static bool free_cause(search *s)
{
    const rf_graph *g = s->path->graph;
    bool *is_suspect = rf_alloc(g->nodes.count, sizeof *is_suspect), is_found = false;
    if (is_suspect)
        is_suspect[s->failed->id] = true;
    for (size_t id = (size_t)s->failed->id + 1; is_suspect && !is_found && id-- > 0;) {
        const rf_node *node = g->nodes.at[id];
        is_found = is_suspect[id] && free_source(s, node);
        for (size_t i = 0; is_suspect[id] && !is_known(node) && i < node->n_in; i++)
            is_suspect[node->in[i].node->id] |=
                could_hold_batch(s, node->in[i]) && (int)i != shape_input(node);
    }
    free(is_suspect);
    return is_found;
}

static rf_status visit(rf_copy *copy, const rf_node *old, rf_value *in)
{
    search *s = copy->context;
    s->failed = old;
    if (rf_node_is(old, RF_OP_FED)) {
        rf_shape shape = rf_shape_with_rows(old->out[0].shape, TRIAL_SIZE);
        s->varies[old->id] = true;
        return rf_copy_node(copy, old, NULL, 0, RF_ATTRS(RF_ATTR_SHAPE("shape", shape)));
    }
    s->merged_after[old->id] = 0;
    for (size_t i = 0; i < old->n_in; i++)
        s->merged_after[old->id] =
            RF_MAX(s->merged_after[old->id], s->merged_after[old->in[i].node->id]);
    if (RF_NODE_OP_IS(old, "Reshape"))
        free_reshape(s, old, in);
    rf_fixed_batch_adjust_inputs(s->path, copy, old, in);
    RF_TRY(rf_copy_node(copy, old, in, old->n_in, NULL));
    rf_shape shape = old->n_out ? rf_value_shape(copy->outputs[old->id][0]) : RF_SCALAR;
    int axis = batch_axis(shape);
    s->varies[old->id] = axis >= 0;
    if (axis < 0 || shape.dims[axis] == TRIAL_SIZE)
        s->merged_after[old->id] = 0;
    return RF_OK;
}

static rf_status try_size(search *s)
{
    rf_graph_path *path = s->path;
    rf_copy copy = {
        .from = path->graph, .visit = visit, .context = s, .keeps_controls = path->is_training
    };
    rf_status status = rf_graph_create(&copy.to);
    if (status == RF_OK)
        status = rf_copy_open(&copy);
    if (status == RF_OK)
        status = rf_copy_run(&copy, path->wanted, path->n_wanted);
    rf_copy_close(&copy);
    rf_graph_destroy(copy.to);
    return status;
}

static rf_status allocate(rf_graph_path *path)
{
    if (!path->freed)
        path->freed = rf_pool_alloc(&path->pool, path->graph->nodes.count, sizeof *path->freed);
    return path->freed ? RF_OK : RF_ERR_MEMORY;
}

rf_status rf_fixed_batch_forget_shapes(rf_graph_path *path)
{
    const rf_graph *g = path->graph;
    bool *is_fed = rf_pool_alloc(&path->pool, g->nodes.count, sizeof *is_fed);
    path->forgotten = rf_pool_alloc(&path->pool, g->nodes.count, sizeof *path->forgotten);
    if (!is_fed || !path->forgotten)
        return RF_ERR_MEMORY;
    for (size_t id = 0; id < g->nodes.count; id++) {
        rf_node *node = g->nodes.at[id];
        is_fed[id] = rf_node_is(node, RF_OP_FED);
        for (size_t i = 0; i < node->n_in; i++)
            is_fed[id] |= is_fed[node->in[i].node->id];
        if (node->n_out)
            path->forgotten[id] = node->out[0];
        for (size_t i = 0; is_fed[id] && i < node->n_out; i++)
            node->out[i].data = NULL;
    }
    return RF_OK;
}

rf_status rf_fixed_batch_free_noise(rf_graph_path *path)
{
    for (size_t id = 0; path->fixed_size == 1 && id < path->graph->nodes.count; id++) {
        const rf_node *node = path->graph->nodes.at[id];
        rf_shape shape;
        if (!is_noise(node) || !rf_edge_tensor(node->in[0])->data ||
            !read_lengths(path, node, &shape) || shape.rank < 2 || shape.dims[0] != 1)
            continue;
        RF_TRY(allocate(path));
        path->freed[id] = (freed_node){ true, 0, shape };
    }
    return RF_OK;
}

rf_status rf_fixed_batch_free(rf_graph_path *path)
{
    size_t count = path->graph->nodes.count;
    search s = { path, .varies = rf_pool_alloc(&path->pool, count, sizeof(bool)),
                 .merged_after = rf_pool_alloc(&path->pool, count, sizeof(int64_t)) };
    RF_TRY(s.varies && s.merged_after ? allocate(path) : RF_ERR_MEMORY);
    rf_status status;
    do
        status = try_size(&s);
    while (status != RF_OK && status != RF_ERR_MEMORY && s.failed && free_cause(&s));
    return status == RF_ERR_MEMORY ? status : RF_OK;
}

static bool scales_sum(const rf_coupling *coupling, const rf_node *node)
{
    for (size_t i = 0; i < 2 && RF_NODE_OP_IS(node, "Mul", "Div", "RealDiv", "DivNoNan"); i++)
        if (coupling->of[node->in[i].node->id].combination == RF_COMBINATION_SUM &&
            rf_edge_tensor(node->in[1 - i])->data)
            return true;
    return false;
}

/* A sum over the batch, scaled by a constant and given back to the examples: a mean, but only for
 * the file's size. TensorFlow makes such a constant of tf.shape(x)[0]. */
static rf_status find_fixed_mean(const rf_graph *g, const rf_coupling *coupling,
                                 const rf_node **out)
{
    bool *is_given_back = rf_alloc(g->nodes.count, sizeof *is_given_back);
    if (!is_given_back)
        return RF_ERR_MEMORY;
    for (size_t id = g->nodes.count; !*out && id-- > 0;) {
        const rf_node *node = g->nodes.at[id];
        if (!is_given_back[id] && !coupling->of[id].is_per_example)
            continue;
        for (size_t i = 0; i < node->n_in && !rf_node_is(node, RF_OP_SHAPE_ONLY); i++)
            is_given_back[node->in[i].node->id] = true;
        *out = scales_sum(coupling, node) ? node : NULL;
    }
    free(is_given_back);
    return RF_OK;
}

/* A node, and the loops and branches that it lies in. */
typedef struct nested_node {
    const rf_node *node;
    const struct nested_node *caller;
} nested_node;

static bool has_length_of_one(const nested_node *noise)
{
    rf_edge edge = rf_skip_identities(noise->node->in[0]);
    for (const nested_node *c = noise->caller; c && edge.node->def == &rf_op_argument;
         c = c->caller) {
        size_t first = c->node->n_in - rf_function_n_arguments(rf_node_functions(c->node).at[0]);
        edge = rf_skip_identities(c->node->in[first + (size_t)edge.node->id]);
    }
    const rf_tensor *lengths = rf_edge_tensor(edge);
    for (size_t i = 0; lengths->data && i < rf_tensor_count(lengths); i++)
        if (rf_tensor_int(lengths, i) == 1)
            return true;
    return false;
}

/* The node, or one in its functions, if it draws noise of a constant shape that has a 1 in it. */
static const rf_node *find_noise_for_one(const rf_node *node, const nested_node *caller)
{
    const nested_node here = { node, caller };
    if (!rf_node_is(node, RF_OP_CALLS))
        return is_noise(node) && has_length_of_one(&here) ? node : NULL;
    const rf_node *found = NULL;
    rf_function_list functions = rf_node_functions(node);
    for (size_t f = 0; f < functions.count; f++)
        for (size_t id = 0; !found && id < functions.at[f]->nodes.count; id++)
            found = find_noise_for_one(functions.at[f]->nodes.at[id], &here);
    return found;
}

/* That 1 may be the batch. Unless it was freed, all examples would get the same noise. */
static rf_status check_noise(const rf_config *config, const rf_graph_path *path,
                             const rf_coupling *coupling)
{
    for (size_t id = 0; path->fixed_size == 1 && id < path->graph->nodes.count; id++) {
        if (!coupling->of[id].is_live || (path->freed && path->freed[id].is_freed))
            continue;
        const rf_node *noise = find_noise_for_one(path->graph->nodes.at[id], NULL);
        if (noise)
            return RF_SETTING_ERROR(
                config->graph,
                "node \"%s\" (%s) would give all examples the same noise, since the file fixes the "
                "batch size at 1; write the graph with that size left free",
                noise->name, noise->def->name);
    }
    return RF_OK;
}

/* With one example, nothing tells a statistic of the batch from one of that example. Of a larger
 * size, a path that needed no freeing couples its examples as written, but for a Reshape to it. */
rf_status rf_fixed_batch_check(const rf_config *config, const rf_graph_path *path,
                               const rf_coupling *coupling)
{
    if (!path->fixed_input)
        return RF_OK;
    const rf_node *node = coupling->obstacle;
    if (node && !path->freed && path->fixed_size > 1 && !RF_NODE_OP_IS(node, "Reshape"))
        node = NULL;
    RF_TRY(node ? RF_OK : find_fixed_mean(path->graph, coupling, &node));
    bool is_ambiguous = path->fixed_size == 1 && coupling->has_statistics;
    for (size_t id = 0; is_ambiguous && !node && id < path->graph->nodes.count; id++)
        node = coupling->of[id].combination ? path->graph->nodes.at[id] : NULL;
    if (!node)
        return check_noise(config, path, coupling);
    return RF_SETTING_ERROR(config->graph,
                            "node \"%s\" (%s) works along the batch, whose size the file fixes at "
                            "%" PRId64 "; write the graph with that size left free",
                            node->name, node->def->name, path->fixed_size);
}
