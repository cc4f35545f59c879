#include "train/model/imported/replica.h"

#include <math.h>
#include <string.h>

#include "graph/guard.h"
#include "import/fusion/fusion.h"
#include "ops/basic.h"
#include "ops/nn/normalization.h"
#include "ops/shape.h"
#include "ops/state/variable.h"
#include "train/model/imported/fixed_batch.h"

#define PREFIX "graph/"
#define MOST_MASK_DEPTH 8  /* ops between dropout's random numbers and its mask */
#define MOST_SEED_DEPTH 10 /* ops between a generator's state and its seed */
#define SEEDS_PER_WORKER 100000007
#define LARGE_CONSTANT_BYTES 65536

typedef struct {
    rf_replica *replica;
    const rf_graph_path *path;
    rf_whole_batch *batch;
} path_context;

/* ---- Dropout that keeps everything ---- */

typedef struct {
    double low, high;
} range;

/* Of all elements of a tensor that is made from uniform random numbers and scalar constants. */
static bool find_range(rf_edge edge, int depth, range *out)
{
    const rf_node *node = edge.node;
    const rf_tensor *tensor = rf_edge_tensor(edge);
    if (tensor->data && tensor->shape.rank == 0 && !rf_dtype_in(tensor->dtype, RF_COMPLEXES)) {
        out->low = out->high = rf_tensor_at(tensor, 0);
        return true;
    }
    *out = (range){ 0, 1 - 0x1p-52 };
    if (RF_NODE_OP_IS(node, "RandomUniform"))
        return true;
    range a, b;
    if (depth == MOST_MASK_DEPTH || !node->n_in || !find_range(node->in[0], depth + 1, &a))
        return false;
    *out = RF_NODE_OP_IS(node, "Floor") ? (range){ floor(a.low), floor(a.high) } : a;
    if (RF_NODE_OP_IS(node, "Floor", "Identity"))
        return true;
    if (RF_NODE_OP_IS(node, "Cast"))
        return a.low == 1 && a.high == 1;
    if (node->n_in != 2 || !find_range(node->in[1], depth + 1, &b))
        return false;
    if (RF_NODE_OP_IS(node, "Add", "AddV2"))
        *out = (range){ a.low + b.low, a.high + b.high };
    else if (RF_NODE_OP_IS(node, "Mul") && a.low >= 0 && b.low >= 0)
        *out = (range){ a.low * b.low, a.high * b.high };
    else if (RF_NODE_OP_IS(node, "GreaterEqual"))
        *out = (range){ a.low >= b.high, a.high >= b.low };
    else
        return false;
    return true;
}

static bool is_all_ones(rf_edge edge)
{
    range r;
    return find_range(edge, 0, &r) && r.low == 1 && r.high == 1;
}

/* The input that the node only passes on, or -1. */
static int passed_input(const rf_graph_path *path, const rf_node *node)
{
    int index = -1;
    if (RF_NODE_OP_IS(node, "Mul", "SelectV2") && is_all_ones(node->in[0]))
        index = 1;
    else if (RF_NODE_OP_IS(node, "Mul", "RealDiv") && is_all_ones(node->in[1]))
        index = 0;
    if (index < 0)
        return -1;
    rf_edge in = node->in[index];
    rf_shape shape = path->shapes[node->id][0];
    return shape.rank >= 0 && rf_shape_equal(shape, path->shapes[in.node->id][in.index]) ? index
                                                                                         : -1;
}

/* ---- Training ---- */

static rf_value step_and_worker(rf_replica *replica)
{
    rf_graph *g = replica->g;
    if (!rf_value_is_valid(replica->step_and_worker)) {
        RF_WITH (rf_scope_apart(g, "training/", NULL))
            replica->step_and_worker = rf_placeholder(g, "step_and_worker", RF_INT64, RF_SHAPE(2));
    }
    return replica->step_and_worker;
}

/* Its state is the step and the worker, so it has none to save. */
static rf_status add_noise(rf_replica *replica, rf_copy *copy, const rf_node *old, rf_value *in)
{
    rf_graph *g = replica->g;
    const rf_layer named = { .g = g,
                             .owner = old->name,
                             .seed = replica->config->seed,
                             .training = &(rf_training_path){ .step_and_worker =
                                                                  step_and_worker(replica) } };
    rf_value seeds = rf_layer_step_seed(&named);
    in[old->n_in] = rf_concat(g, RF_LIST(seeds, rf_int_vector(g, (int64_t[]){ 0 }, 1)), 0);
    return rf_copy_node(copy, old, in, old->n_in + 1, NULL);
}

static bool follows_from_state(const rf_replica *replica, const rf_node *node, int depth)
{
    if (rf_node_is(node, RF_OP_VARIABLE))
        return rf_replica_is_updated(replica, node->name);
    for (size_t i = 0; depth < MOST_SEED_DEPTH && i < RF_MIN(node->n_in, 2); i++)
        if (follows_from_state(replica, node->in[i].node, depth + 1))
            return true;
    return false;
}

/* Keras 3 seeds its dropout from a variable that each step advances. The workers share that, and
 * would all draw the same masks. Worker 0 keeps Keras's. */
static void separate_seeds(rf_replica *replica, const rf_node *old, rf_value *in)
{
    rf_graph *g = replica->g;
    for (size_t i = 0; i < old->n_in && strstr(old->def->name, "Stateless"); i++) {
        if (strcmp(rf_op_def_input(old->def, old->n_in, i)->name, "seed") != 0 ||
            !follows_from_state(replica, old->in[i].node, 0))
            continue;
        rf_value apart = rf_int_vector(g, (int64_t[]){ 0, SEEDS_PER_WORKER }, 2);
        rf_value offset = rf_multiply(g, step_and_worker(replica), apart);
        in[i] = rf_subtract(g, in[i], rf_cast(g, offset, rf_value_dtype(in[i])));
    }
}

/* Each of these writes is linear in its value, so one write of the workers' mean is what their mean
 * statistic would have given. A worker with no examples has no statistic. */
static rf_status add_update(const rf_replica *replica, rf_copy *copy, const rf_node *old,
                            rf_value *in)
{
    rf_graph *g = replica->g;
    rf_dtype dtype = rf_value_dtype(in[0]);
    if (!RF_NODE_OP_IS(old, "Assign", "AssignAdd", "AssignSub") || !rf_dtype_in(dtype, RF_REALS))
        return RF_SETTING_ERROR(replica->config->graph,
                                "node \"%s\" (%s) writes \"%s\", but an update may only assign, "
                                "add or subtract numbers; the config's optimizer does the training",
                                old->name, old->def->name, old->in[0].node->name);
    if (rf_op_def_is_guarded(old->def, old->n_in))
        return RF_SETTING_ERROR(replica->config->graph,
                                "node \"%s\" writes \"%s\" in a branch that only a run can "
                                "choose, but an update must happen in every step",
                                old->name, old->in[0].node->name);
    if (strcmp(old->in[0].node->name, "global_step") == 0)
        return RF_SETTING_ERROR(replica->config->graph,
                                "node \"%s\" writes \"global_step\", in which the trainer counts "
                                "the steps; leave it out of model.training.updates",
                                old->name);
    if (!rf_config_steps_together(replica->config)) {
        rf_value any = rf_greater(g, replica->examples, rf_scalar(g, RF_FLOAT32, 0));
        rf_value neutral = RF_NODE_OP_IS(old, "Assign") ? in[0] : rf_scalar(g, dtype, 0);
        in[1] = rf_select(g, any, in[1], neutral);
        return rf_copy_node(copy, old, in, old->n_in, NULL);
    }
    rf_status status = RF_OK;
    RF_WITH (rf_scope_colocate(g, in[0])) {
        if (rf_dtype_in(dtype, RF_FLOATS)) {
            in[1] = rf_replica_mean(g, in[1], replica->examples);
        } else {
            in[1] = rf_replica_mean(g, rf_cast(g, in[1], RF_FLOAT64), replica->examples);
            in[1] = rf_cast(g, rf_round(g, in[1]), dtype);
        }
        status = rf_copy_node(copy, old, in, old->n_in, RF_ATTRS(RF_ATTR_BOOL(RF_ONCE_ATTR, true)));
    }
    return status;
}

/* Only TensorFlow's own gradient takes the last output of V3, which is left without a value. */
static rf_status add_batch_norm(const rf_replica *replica, rf_copy *copy, const rf_node *old,
                                const rf_value *in)
{
    rf_value y = RF_NONE;
    RF_WITH (rf_scope_name(copy->to, old->name))
        y = rf_sync_batch_norm_like(copy->to, old, in, replica->examples);
    RF_TRY(rf_graph_status(copy->to));
    for (size_t i = 0; i < copy->to->nodes.at[y.node]->n_out; i++)
        rf_copy_set(copy, old, (int)i, (rf_value){ y.graph, y.node, (int32_t)i });
    return RF_OK;
}

static rf_status visit_training(const path_context *c, rf_copy *copy, const rf_node *old,
                                rf_value *in)
{
    rf_replica *replica = c->replica;
    /* The backward pass comes after the updates, and must see what the forward pass saw. */
    for (size_t i = 0; i < old->n_in; i++)
        if (rf_node_is(old->in[i].node, RF_OP_VARIABLE) &&
            !(rf_node_input_flags(old, i) & RF_INPUT_REF) &&
            rf_replica_is_updated(replica, old->in[i].node->name))
            in[i] = rf_identity(replica->g, NULL, in[i]);
    rf_whole_batch_adjust_inputs(copy->to, c->batch, old, in);
    if (rf_op_def_writes(old->def))
        return add_update(replica, copy, old, in);
    if (rf_node_is(old, RF_OP_RANDOM))
        return add_noise(replica, copy, old, in);
    separate_seeds(replica, old, in);
    rf_combination combination = rf_whole_batch_combination(c->batch, old);
    const rf_attr *gradient = rf_attrs_find(old->attrs, RF_GRADIENT_ATTR);
    if (combination && gradient)
        return RF_SETTING_ERROR(replica->config->graph,
                                "node \"%s\" (%s) has a custom gradient and is taken over the "
                                "batch, which workers cannot share; use one worker",
                                old->name, old->def->name);
    if (combination == RF_COMBINATION_BATCH_NORM)
        return add_batch_norm(replica, copy, old, in);
    RF_TRY(rf_copy_node(copy, old, in, old->n_in, gradient ? RF_ATTRS(*gradient) : NULL));
    rf_whole_batch_combine(copy, c->batch, old);
    return RF_OK;
}

/* ---- Both paths ---- */

static rf_status visit_evaluation(const path_context *c, rf_copy *copy, const rf_node *old,
                                  const rf_value *in)
{
    if (rf_op_def_writes(old->def))
        return RF_SETTING_ERROR(c->replica->config->graph,
                                "evaluation must change no variable, but it needs node \"%s\" "
                                "(%s), which writes \"%s\"",
                                old->name, old->def->name, old->in[0].node->name);
    if (rf_node_is(old, RF_OP_RANDOM))
        return rf_replica_copy_random(c->replica, copy, old, in);
    int passed = passed_input(c->path, old);
    if (passed < 0)
        return rf_copy_node(copy, old, in, old->n_in, NULL);
    rf_copy_set(copy, old, 0, in[passed]);
    return RF_OK;
}

static rf_status visit(rf_copy *copy, const rf_node *old, rf_value *in)
{
    const path_context *c = copy->context;
    if (rf_node_is(old, RF_OP_VARIABLE)) {
        rf_value variable = RF_NONE;
        RF_TRY(rf_replica_variable(c->replica, old, &variable));
        rf_copy_set(copy, old, 0, variable);
        return RF_OK;
    }
    rf_fixed_batch_adjust_inputs(c->path, copy, old, in);
    RF_TRY(c->path->is_training ? visit_training(c, copy, old, in)
                                : visit_evaluation(c, copy, old, in));
    for (size_t i = 0; i < old->n_out; i++) {
        rf_value *output = &copy->outputs[old->id][i];
        if (c->path->is_training) /* the other is stored and exported, as it was written */
            *output = rf_fused_form(copy->to, *output);
        if (rf_value_is_valid(*output))
            *output = rf_ensure_shape(copy->to, *output, c->path->shapes[old->id][i]);
    }
    return RF_OK;
}

/* New data for a trained model may be stored in a wider type than the training data was. */
static void connect_inputs(const path_context *c, rf_copy *copy)
{
    for (size_t i = 0; i < c->path->n_inputs; i++) {
        const rf_node *old = c->path->inputs[i];
        rf_value x = c->replica->inputs[i].fed;
        if (rf_value_dtype(x) != old->out[0].dtype)
            x = rf_cast(copy->to, x, old->out[0].dtype);
        rf_copy_set(copy, old, 0, x);
    }
}

/* A frozen part of the model would otherwise be in each checkpoint twice. */
static void share_constants(rf_copy *copy)
{
    for (size_t id = 0; id < copy->from->nodes.count; id++) {
        const rf_node *old = copy->from->nodes.at[id];
        if (!rf_node_is(old, RF_OP_CONSTANT) || rf_tensor_bytes(old->out) < LARGE_CONSTANT_BYTES)
            continue;
        const char *name = rf_pool_format(&copy->pool, PREFIX "%s", old->name);
        rf_node *twin = name ? rf_map_get(&copy->to->by_name, name) : NULL;
        if (twin && rf_node_is(twin, RF_OP_CONSTANT) && twin->out[0].dtype == old->out[0].dtype &&
            rf_shape_equal(twin->out[0].shape, old->out[0].shape) &&
            memcmp(twin->out[0].data, old->out[0].data, rf_tensor_bytes(old->out)) == 0)
            rf_copy_set(copy, old, 0, rf_edge_value(copy->to, (rf_edge){ twin, 0 }));
    }
}

rf_status rf_replica_add_path(rf_replica *replica, const rf_graph_path *path, rf_whole_batch *batch,
                              rf_value *out)
{
    path_context c = { replica, path, batch };
    rf_copy copy = { path->graph, replica->g, visit, &c, .keeps_controls = path->is_training };
    const char *prefix = replica->config->trained ? "" /* the stored names have it */
                         : path->is_training      ? "training/" PREFIX
                                                  : PREFIX;
    rf_status status = rf_copy_open(&copy);
    if (status == RF_OK) {
        RF_WITH (rf_scope_apart(replica->g, prefix, NULL)) {
            connect_inputs(&c, &copy);
            share_constants(&copy);
            status = rf_copy_run(&copy, path->wanted, path->n_wanted);
        }
    }
    for (size_t i = 0; i < path->n_wanted && status == RF_OK; i++)
        out[i] = rf_copy_get(&copy, path->wanted[i]);
    rf_copy_close(&copy);
    return status;
}
