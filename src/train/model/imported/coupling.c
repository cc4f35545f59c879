/* A batch axis is one whose length differs between the two sized copies of the path. */
#include "train/model/imported/coupling.h"

#include <string.h>

#include "ops/flow/flow.h"
#include "ops/nn/normalization.h"
#include "rankflow/ops.h"

typedef struct {
    const rf_sized_paths *sized;
    rf_coupling *out;
} search;

typedef struct {
    unsigned growing; /* bit masks of axes */
    unsigned unknown;
    bool is_proportional; /* each growing axis is a multiple of the batch size */
} batch_axes;

static const rf_tensor *small(const search *s, rf_edge edge)
{
    return rf_sized_tensor(s->sized, RF_SMALL_BATCH, edge);
}

static const rf_tensor *large(const search *s, rf_edge edge)
{
    return rf_sized_tensor(s->sized, RF_LARGE_BATCH, edge);
}

static batch_axes axes_of(const search *s, rf_edge edge)
{
    rf_shape a = small(s, edge)->shape, b = large(s, edge)->shape;
    batch_axes axes = { .unknown = a.rank < 0 || a.rank != b.rank, .is_proportional = true };
    for (int i = 0; a.rank == b.rank && i < a.rank; i++) {
        if (a.dims[i] < 0 || b.dims[i] < 0) {
            axes.unknown |= 1U << i;
        } else if (a.dims[i] != b.dims[i]) {
            axes.growing |= 1U << i;
            axes.is_proportional &= a.dims[i] * rf_batch_sizes[RF_LARGE_BATCH] ==
                                    b.dims[i] * rf_batch_sizes[RF_SMALL_BATCH];
        }
    }
    return axes;
}

static bool has_batch_axis(const search *s, rf_edge edge)
{
    batch_axes axes = axes_of(s, edge);
    return axes.growing || axes.unknown;
}

/* A batch norm's statistics are already those of the whole batch, so they count as constants. Of a
 * loop or a conditional on examples, a result without a batch axis follows only from its choice. */
static rf_coupled_node facts_of(const search *s, rf_edge edge)
{
    rf_coupled_node facts = s->out->of[edge.node->id];
    if (facts.combination == RF_COMBINATION_BATCH_NORM && edge.index > 0)
        return (rf_coupled_node){ .is_mixed = true };
    if (!rf_node_is(edge.node, RF_OP_CALLS) || !facts.is_per_example || has_batch_axis(s, edge))
        return facts;
    facts = edge.node->def == &rf_op_case ? facts_of(s, edge.node->in[0]) : (rf_coupled_node){ 0 };
    facts.is_nonlinear = facts.dependence == RF_ON_EXAMPLES;
    facts.combination = RF_COMBINATION_NONE;
    return facts;
}

static bool is_constant(const search *s, rf_edge edge)
{
    const rf_tensor *a = small(s, edge), *b = large(s, edge);
    return a->data && b->data && rf_shape_equal(a->shape, b->shape) &&
           memcmp(a->data, b->data, rf_tensor_bytes(a)) == 0;
}

/* ---- Nodes that keep a batch axis ---- */

static bool lists_axis(const rf_tensor *list, int rank, unsigned axes)
{
    for (size_t i = 0; list->data && rank > 0 && i < rf_tensor_count(list); i++)
        if (axes >> (rf_tensor_int(list, i) + rank) % rank & 1)
            return true;
    return false;
}

static bool is_ascending(const rf_tensor *indices)
{
    size_t rows = indices->data ? (size_t)rf_shape_rows(indices->shape) : 0;
    size_t width = rows ? rf_tensor_count(indices) / rows : 0;
    for (size_t i = 1; width && i < rows; i++)
        if (rf_tensor_int(indices, i * width) <= rf_tensor_int(indices, (i - 1) * width))
            return false;
    return true;
}

static bool counts_through_batch(const search *s, rf_edge indices)
{
    return facts_of(s, indices).has_positions && is_ascending(small(s, indices));
}

/* Examples keep apart only where each takes its own rows, by indices that count through the batch.
 */
static bool gathers_along_batch(const search *s, const rf_node *node, unsigned axes, int rank)
{
    int64_t batch_dims = rf_attrs_int(node->attrs, "batch_dims", 0);
    bool is_along = node->n_in > 2 && !batch_dims ? lists_axis(small(s, node->in[2]), rank, axes)
                                                  : !batch_dims && axes & 1;
    return is_along && facts_of(s, node->in[1]).is_per_example &&
           !counts_through_batch(s, node->in[1]);
}

static bool reverses_batch(const search *s, const rf_node *slice, unsigned axes)
{
    if (rf_attrs_int(slice->attrs, "ellipsis_mask", 0) & 1)
        return false;
    const rf_tensor *strides = small(s, slice->in[3]);
    int64_t new_axes = rf_attrs_int(slice->attrs, "new_axis_mask", 0);
    for (size_t i = 0; strides->data && i < rf_tensor_count(strides); i++) {
        if (new_axes >> i & 1)
            continue;
        if (axes & 1 && rf_tensor_int(strides, i) < 0)
            return true;
        axes >>= 1;
    }
    return false;
}

/* Whether the subscripts are x[:, ...], and the batch is along the first axis. */
static bool spans_batch(const search *s, const rf_node *slice, unsigned axes)
{
    int64_t whole = rf_attrs_int(slice->attrs, "begin_mask", 0) &
                    rf_attrs_int(slice->attrs, "end_mask", 0) &
                    ~rf_attrs_int(slice->attrs, "shrink_axis_mask", 0) &
                    ~rf_attrs_int(slice->attrs, "new_axis_mask", 0);
    const rf_tensor *strides = small(s, slice->in[3]);
    return axes == 1 && whole & 1 && strides->data && rf_tensor_count(strides) &&
           rf_tensor_int(strides, 0) == 1;
}

/* These put values at places in a tensor, which need not itself depend on the examples. */
static bool places_along_batch(const search *s, const rf_node *node)
{
    rf_edge result = { (rf_node *)node, 0 };
    unsigned axes = axes_of(s, result).growing;
    if (strncmp(node->def->name, "TensorScatter", strlen("TensorScatter")) == 0)
        return axes & 1 && !counts_through_batch(s, node->in[1]);
    if (RF_NODE_OP_IS(node, "TensorStridedSliceUpdate"))
        return axes && !spans_batch(s, node, axes);
    return RF_NODE_OP_IS(node, "MatrixDiagV3", "MatrixSetDiagV3") &&
           axes >> RF_MAX(small(s, result)->shape.rank - 2, 0);
}

static bool works_along_batch(const search *s, const rf_node *node)
{
    if (!node->n_in || facts_of(s, node->in[0]).dependence != RF_ON_EXAMPLES)
        return false;
    unsigned axes = axes_of(s, node->in[0]).growing;
    int rank = small(s, node->in[0])->shape.rank;
    if (RF_NODE_OP_IS(node, "Cumsum", "Cumprod", "ReverseV2"))
        return lists_axis(small(s, node->in[1]), rank, axes);
    if (RF_NODE_OP_IS(node, "Roll"))
        return lists_axis(small(s, node->in[2]), rank, axes);
    if (RF_NODE_OP_IS(node, "Softmax", "LogSoftmax", "SoftmaxCrossEntropyWithLogits", "TopKV2",
                      "LowerBound", "UpperBound"))
        return rank > 0 && axes >> (rank - 1);
    if (RF_NODE_OP_IS(node, "MatrixDiagPartV3"))
        return rank > 1 && axes >> (rank - 2);
    if (RF_NODE_OP_IS(node, "Conv2D", "DepthwiseConv2dNative", "MaxPool", "AvgPool"))
        return axes > 1;
    if (RF_NODE_OP_IS(node, "RfGetRows", "RfSetRows", "RfAddRows"))
        return axes & 1;
    if (RF_NODE_OP_IS(node, "StridedSlice"))
        return reverses_batch(s, node, axes);
    return RF_NODE_OP_IS(node, "Gather", "GatherV2", "GatherNd") &&
           gathers_along_batch(s, node, axes, rank);
}

/* The length of the one batch axis for each example, and the elements from one place on it to the
 * next. Both are 0 if they are not known. */
typedef struct {
    int64_t places, stride;
} batch_layout;

static batch_layout layout_of(const search *s, rf_edge edge)
{
    batch_axes axes = axes_of(s, edge);
    if (axes.unknown || !axes.is_proportional || __builtin_popcount(axes.growing) != 1)
        return (batch_layout){ 0 };
    rf_shape shape = small(s, edge)->shape;
    int axis = __builtin_ctz(axes.growing);
    batch_layout layout = { shape.dims[axis] / rf_batch_sizes[RF_SMALL_BATCH], 1 };
    while (++axis < shape.rank)
        layout.stride *= shape.dims[axis];
    return layout;
}

/* Follows each example's places on the batch axis. False where a reshape gives a place to several
 * examples, or an elementwise op pairs those of different ones. */
static bool find_run(const search *s, const rf_node *node, int64_t *run)
{
    batch_layout out = layout_of(s, (rf_edge){ (rf_node *)node, 0 });
    if (RF_NODE_OP_IS(node, "Reshape") && out.stride) {
        int64_t elements = facts_of(s, node->in[0]).run * layout_of(s, node->in[0]).stride;
        *run = elements / out.stride;
        if (elements)
            return elements % out.stride == 0 && out.places % *run == 0;
    }
    int64_t least = INT64_MAX, most = 0;
    for (size_t i = 0; i < node->n_in; i++) {
        rf_coupled_node in = facts_of(s, node->in[i]);
        if (in.is_per_example) {
            least = RF_MIN(least, in.run);
            most = RF_MAX(most, in.run);
        }
    }
    *run = out.places == 1 ? 1 : most && least == most && out.places % most == 0 ? most : 0;
    return !rf_node_is(node, RF_OP_ELEMENTWISE) || !least || least >= most;
}

/* Two batch axes hold pairs of examples. One that is not proportional has lost or gained some. */
static bool keeps_examples_apart(const search *s, const rf_node *node, batch_axes axes)
{
    return axes.is_proportional && !(axes.growing & (axes.growing - 1)) &&
           !works_along_batch(s, node) && !places_along_batch(s, node);
}

/* ---- Nodes that have none ---- */

static rf_combination combination_of_reduction(const search *s, const rf_node *node)
{
    if (RF_NODE_OP_IS(node, "Sum", "L2Loss", "MatMul", "UnsortedSegmentSum"))
        return RF_COMBINATION_SUM;
    bool is_mean = RF_NODE_OP_IS(node, "Mean") && rf_dtype_in(node->out[0].dtype, RF_ANY_FLOATS) &&
                   !axes_of(s, node->in[0]).unknown;
    return is_mean ? RF_COMBINATION_MEAN : RF_COMBINATION_NONE;
}

/* The batch size serves in shapes as the share's, and in arithmetic as the whole batch's. */
static bool takes_count(const search *s, const rf_node *node)
{
    if (!rf_op_def_writes(node->def) &&
        !(RF_NODE_OP_IS(node, "Cast") && rf_dtype_in(node->out[0].dtype, RF_ANY_FLOATS)))
        return false;
    rf_edge count = node->in[node->n_in - 1];
    rf_coupled_node facts = facts_of(s, count);
    return facts.dependence == RF_ON_BATCH_SIZE && !facts.is_per_example && !facts.is_mixed &&
           rf_dtype_in(rf_edge_tensor(count)->dtype, RF_INTEGERS);
}

static bool find_slope(const search *s, rf_edge count, double *slope)
{
    const rf_tensor *a = small(s, count), *b = large(s, count);
    if (!a->data || !b->data || rf_tensor_count(a) != 1)
        return false;
    int64_t rise = rf_tensor_int(b, 0) - rf_tensor_int(a, 0);
    int64_t run = rf_batch_sizes[RF_LARGE_BATCH] - rf_batch_sizes[RF_SMALL_BATCH];
    *slope = (double)rise / (double)run;
    return rise % run == 0;
}

static bool is_linear(const search *s, const rf_node *node)
{
    if (rf_node_is(node, RF_OP_VIEW) ||
        RF_NODE_OP_IS(node, "Add", "AddV2", "AddN", "Sub", "Neg", "Sum", "Mean", "Pack", "Cast"))
        return true;
    if (!RF_NODE_OP_IS(node, "Mul", "Div", "RealDiv", "DivNoNan"))
        return false;
    return facts_of(s, node->in[1]).dependence != RF_ON_EXAMPLES ||
           (RF_NODE_OP_IS(node, "Mul") && facts_of(s, node->in[0]).dependence != RF_ON_EXAMPLES);
}

/* ---- Loops and conditionals. Workers cannot combine anything within one. ---- */

static void examine(const search *s, const rf_node *node);

typedef struct {
    const search *outer;
    const rf_node *call;
    size_t which; /* of the batch sizes */
} sized_call;

static rf_edge edge_of_argument(const rf_node *call, size_t index)
{
    bool is_carried = call->def == &rf_op_while && index < call->n_out;
    return is_carried ? (rf_edge){ (rf_node *)call, (int)index }
                      : call->in[index + (call->def == &rf_op_case)];
}

static rf_status copy_sized(rf_copy *copy, const rf_node *old, rf_value *in)
{
    if (old->def != &rf_op_argument)
        return rf_copy_node(copy, old, in, old->n_in, NULL);
    const sized_call *c = copy->context;
    const rf_tensor *given =
        rf_sized_tensor(c->outer->sized, c->which, edge_of_argument(c->call, (size_t)old->id));
    rf_copy_set(copy, old, 0,
                given->data ? rf_constant(copy->to, *given)
                            : rf_placeholder(copy->to, NULL, given->dtype, given->shape));
    return RF_OK;
}

/* A carried value with a batch axis may come to depend on the examples, whatever it starts from. */
static rf_coupled_node facts_of_argument(const search *s, const rf_node *call, size_t index)
{
    rf_edge edge = edge_of_argument(call, index);
    rf_coupled_node facts = facts_of(s, edge.node == call ? call->in[index] : edge);
    facts.combination = RF_COMBINATION_NONE;
    if (edge.node != call || !has_batch_axis(s, edge))
        return facts;
    return (rf_coupled_node){ RF_ON_EXAMPLES, true, true,
                              .run = layout_of(s, edge).places == 1 ? 1 : facts.run };
}

static bool examine_function(const search *outer, const rf_node *call, const rf_graph *f,
                             const search *s)
{
    rf_coupled_node *of = s->out->of;
    for (size_t id = f->nodes.count; id-- > 0;) {
        const rf_node *node = f->nodes.at[id];
        of[id].is_live =
            (of[id].is_live || node->def == &rf_op_result) && !(node->n_out && node->out[0].data);
        for (size_t i = 0; of[id].is_live && i < node->n_in; i++)
            of[node->in[i].node->id].is_live = true;
    }
    for (size_t id = 0; id < f->nodes.count; id++) {
        const rf_node *node = f->nodes.at[id];
        if (node->def == &rf_op_argument)
            of[id] = facts_of_argument(outer, call, id);
        else if (of[id].is_live)
            examine(s, node);
        bool is_result = node->def == &rf_op_result;
        if (s->out->obstacle || of[id].combination ||
            (is_result && of[id].dependence && !of[id].is_per_example))
            return false;
    }
    return true;
}

/* A function that cannot be examined counts as one that couples. */
static bool function_keeps_examples_apart(const search *outer, const rf_node *call,
                                          const rf_graph *f)
{
    size_t count = rf_function_n_results(f);
    rf_edge *results = rf_alloc(count, sizeof *results);
    rf_coupling coupling = { .of = rf_alloc(f->nodes.count, sizeof *coupling.of) };
    rf_sized_paths sized = { 0 };
    bool keeps = results && coupling.of;
    for (size_t i = 0; keeps && i < count; i++)
        results[i] = (rf_edge){ f->nodes.at[f->nodes.count - 1 - i], 0 };
    for (size_t which = 0; which < RF_SIZED_PATHS && keeps; which++) {
        rf_copy *copy = &sized.copies[which];
        *copy = (rf_copy){ f, NULL, copy_sized, .context = &(sized_call){ outer, call, which } };
        keeps = rf_graph_create(&copy->to) == RF_OK && rf_copy_open(copy) == RF_OK &&
                rf_copy_run(copy, results, count) == RF_OK;
    }
    keeps = keeps && examine_function(outer, call, f, &(search){ &sized, &coupling });
    rf_sized_paths_close(&sized);
    free(coupling.of);
    free(results);
    return keeps;
}

static bool classify_call(const search *s, const rf_node *node, rf_coupled_node *facts)
{
    *facts = (rf_coupled_node){ RF_ON_EXAMPLES, true, true, facts->is_mixed, .run = 1 };
    for (size_t i = 0; i < node->n_out; i++) {
        rf_edge output = { (rf_node *)node, (int)i };
        if (has_batch_axis(s, output) && layout_of(s, output).places != 1)
            facts->run = 0;
    }
    rf_function_list functions = rf_node_functions(node);
    if (node->def == &rf_op_case && facts_of(s, node->in[0]).dependence == RF_ON_BATCH_SIZE)
        return false;
    if (node->def == &rf_op_case && is_constant(s, node->in[0]))
        functions = (rf_function_list){
            &functions.at[rf_case_choose(small(s, node->in[0]), functions.count)], 1
        };
    for (size_t i = 0; i < functions.count; i++)
        if (!function_keeps_examples_apart(s, node, functions.at[i]))
            return false;
    return true;
}

static bool calls_on_batch(const search *s, const rf_node *node)
{
    for (size_t i = 0; rf_node_is(node, RF_OP_CALLS) && i < node->n_in + node->n_out; i++) {
        rf_edge edge =
            i < node->n_in ? node->in[i] : (rf_edge){ (rf_node *)node, (int)(i - node->n_in) };
        if (has_batch_axis(s, edge) ||
            (i < node->n_in && facts_of(s, edge).dependence == RF_ON_BATCH_SIZE))
            return true;
    }
    return false;
}

/* ---- Any node ---- */

/* Returns whether workers can make the node's result from their shares. */
static bool classify(const search *s, const rf_node *node, rf_coupled_node *facts)
{
    rf_edge first = { (rf_node *)node, 0 };
    bool takes_rows = false;
    for (size_t i = 0; i < node->n_in; i++) {
        rf_coupled_node in = facts_of(s, node->in[i]);
        facts->dependence = RF_MAX(facts->dependence, in.dependence);
        facts->is_mixed |= in.is_mixed;
        facts->is_nonlinear |= in.is_nonlinear;
        facts->has_positions |= in.has_positions;
        takes_rows |= in.is_per_example;
    }
    if (calls_on_batch(s, node))
        return classify_call(s, node, facts);
    batch_axes axes = node->n_out ? axes_of(s, first) : (batch_axes){ 0 };
    if (rf_node_is(node, RF_OP_FED) || (rf_node_is(node, RF_OP_RANDOM) && axes.growing))
        facts->dependence = RF_ON_EXAMPLES;
    facts->is_per_example = facts->dependence && (axes.growing || axes.unknown);
    if (node->n_out == 1 && is_constant(s, first)) {
        *facts = (rf_coupled_node){ .is_live = true };
    } else if (rf_node_is(node, RF_OP_SHAPE_ONLY)) {
        *facts = (rf_coupled_node){ takes_rows ? RF_ON_BATCH_SIZE : RF_ON_NOTHING, true,
                                    facts->is_per_example, .is_mixed = false };
    } else if (rf_node_is_training_batch_norm(node) && takes_rows) {
        facts->combination = RF_COMBINATION_BATCH_NORM;
        facts->run = facts_of(s, node->in[0]).run;
    } else if (facts->is_per_example) {
        facts->is_nonlinear = false;
        facts->has_positions |= RF_NODE_OP_IS(node, "Range", "Where");
        bool keeps_places = find_run(s, node, &facts->run);
        return facts->dependence != RF_ON_EXAMPLES ||
               (keeps_places && keeps_examples_apart(s, node, axes));
    } else if (takes_rows) {
        facts->combination = combination_of_reduction(s, node);
        return facts->combination || facts->dependence != RF_ON_EXAMPLES;
    } else if (takes_count(s, node)) {
        facts->combination = RF_COMBINATION_COUNT;
        return find_slope(s, node->in[node->n_in - 1], &facts->slope);
    } else if (facts->dependence == RF_ON_EXAMPLES) {
        facts->is_nonlinear |= !is_linear(s, node);
    }
    return true;
}

static bool has_single_values(const search *s, const rf_node *node, rf_combination combination)
{
    if (combination != RF_COMBINATION_MEAN && combination != RF_COMBINATION_BATCH_NORM)
        return false;
    rf_edge statistic = { (rf_node *)node, combination == RF_COMBINATION_BATCH_NORM };
    return rf_shape_count(small(s, node->in[0])->shape) ==
           rf_batch_sizes[RF_SMALL_BATCH] * rf_shape_count(small(s, statistic)->shape);
}

/* The statistic or the obstacle that makes a mixed tensor so. */
static const rf_node *cause_of(const rf_coupling *coupling, const rf_node *node)
{
    for (size_t i = 0; i < node->n_in && !coupling->of[node->id].combination;) {
        if (coupling->of[node->in[i].node->id].is_mixed) {
            node = node->in[i].node;
            i = 0;
        } else {
            i++;
        }
    }
    return node;
}

static void note_statistic(const search *s, const rf_node *node, const rf_node *statistic)
{
    rf_combination combination = s->out->of[statistic->id].combination;
    s->out->has_statistics |= combination != RF_COMBINATION_BATCH_NORM;
    if (!s->out->single_value && s->out->of[node->id].is_per_example &&
        has_single_values(s, statistic, combination))
        s->out->single_value = statistic;
}

static void examine(const search *s, const rf_node *node)
{
    rf_coupled_node *facts = &s->out->of[node->id];
    bool combines = classify(s, node, facts);
    facts->is_mixed |= facts->combination || !combines;
    if (!combines && !s->out->obstacle)
        s->out->obstacle = node;
    if (!facts->is_per_example && !rf_op_def_writes(node->def))
        return;
    if (facts->combination)
        note_statistic(s, node, node);
    for (size_t i = 0; i < node->n_in && facts->is_mixed; i++) {
        rf_coupled_node in = facts_of(s, node->in[i]);
        if (in.is_mixed && in.dependence && !in.is_per_example)
            note_statistic(s, node, cause_of(s->out, node->in[i].node));
    }
}

static void mark_live(const rf_graph_path *path, const search *s)
{
    rf_coupled_node *of = s->out->of;
    for (size_t i = 0; i < RF_PATH_UPDATES; i++)
        of[path->wanted[i].node->id].is_live = true;
    for (size_t id = path->graph->nodes.count; id-- > 0;) {
        const rf_node *node = path->graph->nodes.at[id];
        of[id].is_live |= rf_op_def_writes(node->def) && s->sized->copies->nodes[id].graph;
        bool is_known = node->n_out && node->out[0].data; /* the copies lack its inputs */
        for (size_t i = 0; of[id].is_live && !is_known && i < node->n_in; i++)
            of[node->in[i].node->id].is_live = true;
        of[id].is_live &= !is_known;
    }
}

rf_status rf_coupling_find(rf_graph_path *path, const rf_sized_paths *sized, rf_coupling *out)
{
    const rf_graph *g = path->graph;
    *out = (rf_coupling){ .of = rf_pool_alloc(&path->pool, g->nodes.count, sizeof *out->of) };
    if (!out->of)
        return RF_ERR_MEMORY;
    const search s = { sized, out };
    mark_live(path, &s);
    for (size_t id = 0; id < g->nodes.count; id++)
        if (out->of[id].is_live)
            examine(&s, g->nodes.at[id]);
    return RF_OK;
}
