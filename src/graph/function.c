#include "graph/function.h"

#include <string.h>

#include "graph/guard.h"

/* ---- Arguments and results. STATEFUL keeps passes from folding or dropping them. ---- */

typedef struct {
    rf_dtype dtype;
    rf_shape shape;
} argument_attrs;

static const rf_attr_def argument_attr_defs[] = {
    RF_REQUIRED(argument_attrs, dtype, TYPE),
    RF_REQUIRED(argument_attrs, shape, SHAPE),
    { 0 },
};

static rf_status infer_argument(const rf_infer_args *args)
{
    const argument_attrs *attrs = args->attrs;
    args->out[0] = (rf_tensor){ attrs->dtype, attrs->shape, NULL };
    return RF_OK;
}

const rf_op_def rf_op_argument = {
    .name = "RfArgument",
    .n_outputs = 1,
    .attrs = argument_attr_defs,
    .attrs_size = sizeof(argument_attrs),
    .flags = RF_OP_FED | RF_OP_STATEFUL,
    .infer = infer_argument,
};
RF_REGISTER_OP(rf_op_argument)

const rf_op_def rf_op_result = {
    .name = "RfResult",
    .inputs = { { "input", "T", RF_ANY_DTYPE, 0 } },
    .n_outputs = 1,
    .flags = RF_OP_VIEW | RF_OP_STATEFUL,
    .infer = rf_infer_like_input,
};
RF_REGISTER_OP(rf_op_result)

rf_status rf_function_add_argument(rf_graph *f, const char *name, const rf_tensor *like,
                                   rf_edge *out)
{
    rf_node_spec spec = {
        .def = &rf_op_argument,
        .name = name,
        .device = f->scope.device,
        .attrs = RF_ATTRS(RF_ATTR_TYPE("dtype", like->dtype), RF_ATTR_SHAPE("shape", like->shape)),
    };
    out->index = 0;
    return rf_node_add(f, &spec, &out->node);
}

rf_status rf_function_add_results(rf_graph *f, const rf_edge *results, size_t count)
{
    rf_node_spec spec = { &rf_op_result, "result", f->scope.device, .n_in = 1 };
    rf_node *added;
    for (spec.in = results; spec.in < results + count; spec.in++)
        RF_TRY(rf_node_add(f, &spec, &added));
    return RF_OK;
}

static const char *why_not_in_function(const rf_node *node)
{
    bool writes = rf_op_def_writes(node->def);
    if (!writes && rf_node_is(node, RF_OP_TABLES | RF_OP_PROBES))
        return "can only read a variable's value";
    if (rf_node_is(node, RF_OP_JOINT))
        return "runs on one worker, so it cannot combine the workers' values";
    bool runs = node->def->compute || !node->n_out || rf_node_is(node, RF_OP_VIEW | RF_OP_CONSTANT);
    if (!runs || rf_node_is(node, RF_OP_BLOCKING | RF_OP_PLAN_ONLY) ||
        rf_node_lacks_random_state(node))
        return "cannot hold this op";
    return NULL;
}

rf_status rf_function_check_node(const rf_node *node)
{
    const char *why = why_not_in_function(node);
    return why ? rf_node_error(rf_error(RF_ERR_UNSUPPORTED, "a loop or a branch %s", why), node)
               : RF_OK;
}

void rf_spec_drop_untaken_write(rf_node_spec *spec)
{
    if (!rf_op_def_is_guarded(spec->def, spec->n_in) ||
        rf_edge_tensor(spec->in[spec->n_in - 1])->shape.rank != RF_MAX_RANK)
        return;
    spec->def = rf_op_def_find("RfPeek");
    spec->n_in = 1;
    spec->attrs = NULL;
}

/* ---- Reading ---- */

size_t rf_function_end_of_written(const rf_graph *f)
{
    size_t end = 0;
    for (size_t id = 0; id < f->nodes.count; id++) {
        const rf_node *node = f->nodes.at[id];
        for (size_t i = 0; i < node->n_in; i++)
            if (rf_node_input_flags(node, i) & RF_INPUT_REF)
                end = RF_MAX(end, (size_t)node->in[i].node->id + 1);
    }
    return end;
}

size_t rf_function_n_arguments(const rf_graph *f)
{
    size_t count = 0;
    while (count < f->nodes.count && f->nodes.at[count]->def == &rf_op_argument)
        count++;
    return count;
}

size_t rf_function_n_results(const rf_graph *f)
{
    size_t count = 0;
    while (count < f->nodes.count && f->nodes.at[f->nodes.count - 1 - count]->def == &rf_op_result)
        count++;
    return count;
}

rf_edge rf_function_result(const rf_graph *f, size_t index)
{
    return f->nodes.at[f->nodes.count - rf_function_n_results(f) + index]->in[0];
}

rf_function_list rf_node_functions(const rf_node *node)
{
    return rf_attrs_find(node->attrs, RF_FUNCTIONS_ATTR)->as.functions;
}

/* Without memory it says no, and the plan is then refused for an unknown shape. */
static bool decides_shapes(const rf_graph *f, size_t argument)
{
    bool *follows = rf_alloc(f->nodes.count, sizeof *follows), decides = false;
    for (size_t id = argument; follows && id < f->nodes.count && !decides; id++) {
        const rf_node *node = f->nodes.at[id];
        follows[id] = id == argument;
        for (size_t i = 0; i < node->n_in && !rf_node_is(node, RF_OP_SHAPE_ONLY); i++) {
            if (!follows[node->in[i].node->id])
                continue;
            follows[id] = true;
            decides |= rf_node_needs_value(node, i) && !rf_node_outputs_are_known(node);
        }
    }
    free(follows);
    return decides;
}

bool rf_node_needs_value(const rf_node *node, size_t input)
{
    if (!rf_node_is(node, RF_OP_CALLS))
        return rf_node_input_flags(node, input) & RF_INPUT_CONST;
    rf_function_list functions = rf_node_functions(node);
    size_t first = node->n_in - rf_function_n_arguments(functions.at[0]);
    bool is_carried = first == 0 && input < node->n_out; /* by a loop, so it is never known */
    for (size_t i = 0; i < functions.count && input >= first && !is_carried; i++)
        if (decides_shapes(functions.at[i], input - first))
            return true;
    return false;
}

/* ---- Copying ---- */

typedef struct {
    const rf_edge *arguments;
    rf_node **copies; /* by id */
    rf_pool pool;
} copier;

static rf_edge copy_of(const copier *c, rf_edge old)
{
    return old.node->def == &rf_op_argument ? c->arguments[old.node->id]
                                            : (rf_edge){ c->copies[old.node->id], old.index };
}

static rf_status copy_node(copier *c, rf_graph *to, const rf_node *old)
{
    rf_edge *in = rf_pool_alloc(&c->pool, old->n_in, sizeof *in);
    rf_node_spec spec = {
        .def = old->def,
        .name = rf_pool_format(&c->pool, "%s%s", to->scope.names, old->name),
        .device = to->scope.device,
        .in = in,
        .n_in = old->n_in,
        .after.at = rf_pool_alloc(&c->pool, old->after.count, sizeof(rf_node *)),
        .attrs = old->attrs,
    };
    if (!in || !spec.name || !spec.after.at)
        return RF_ERR_MEMORY;
    for (size_t i = 0; i < old->n_in; i++)
        in[i] = copy_of(c, old->in[i]);
    for (size_t i = 0; i < old->after.count; i++)
        if (old->after.at[i]->def != &rf_op_argument)
            spec.after.at[spec.after.count++] = c->copies[old->after.at[i]->id];
    rf_spec_drop_untaken_write(&spec);
    return rf_node_add(to, &spec, &c->copies[old->id]);
}

static rf_status copy_needed(copier *c, const rf_graph *f, rf_graph *to, const rf_edge *wanted,
                             size_t count)
{
    bool *needed = rf_pool_alloc(&c->pool, f->nodes.count, sizeof *needed);
    c->copies = rf_pool_alloc(&c->pool, f->nodes.count, sizeof(rf_node *));
    if (!needed || !c->copies)
        return RF_ERR_MEMORY;
    for (size_t i = 0; i < count; i++)
        needed[wanted[i].node->id] = true;
    for (size_t id = f->nodes.count; id-- > 0;) {
        const rf_node *node = f->nodes.at[id];
        for (size_t i = 0; needed[id] && i < node->n_in; i++)
            needed[node->in[i].node->id] = true;
        for (size_t i = 0; needed[id] && i < node->after.count; i++)
            needed[node->after.at[i]->id] = true;
    }
    for (size_t id = rf_function_n_arguments(f); id < f->nodes.count; id++)
        if (needed[id])
            RF_TRY(copy_node(c, to, f->nodes.at[id]));
    return RF_OK;
}

rf_status rf_function_copy(const rf_graph *f, rf_graph *to, const rf_edge *arguments,
                           const rf_edge *wanted, size_t count, rf_edge *out)
{
    copier c = { .arguments = arguments };
    rf_status status = copy_needed(&c, f, to, wanted, count);
    for (size_t i = 0; i < count && status == RF_OK; i++)
        out[i] = copy_of(&c, wanted[i]);
    rf_pool_release(&c.pool);
    return status;
}

rf_status rf_function_inline(const rf_graph *f, rf_graph *to, const rf_edge *arguments,
                             rf_edge *results)
{
    size_t count = rf_function_n_results(f);
    for (size_t i = 0; i < count; i++)
        results[i] = f->nodes.at[f->nodes.count - count + i]->in[0];
    return rf_function_copy(f, to, arguments, results, count, results);
}

static rf_status specialize(const rf_graph *f, const rf_tensor *arguments, rf_graph *to)
{
    size_t n_arguments = rf_function_n_arguments(f), n_results = rf_function_n_results(f);
    rf_edge *edges = rf_pool_alloc(&to->pool, n_arguments + n_results, sizeof *edges);
    if (!edges)
        return RF_ERR_MEMORY;
    for (size_t i = 0; i < n_arguments; i++)
        RF_TRY(rf_function_add_argument(to, f->nodes.at[i]->name, &arguments[i], &edges[i]));
    for (size_t i = 0; i < n_arguments; i++) {
        const rf_tensor *value = &arguments[i];
        if (!value->data || rf_tensor_count(value) > RF_MAX_FOLDED_ELEMENTS)
            continue;
        rf_node_spec spec = {
            rf_op_def_find("Const"),
            f->nodes.at[i]->name,
            to->scope.device,
            .attrs = RF_ATTRS(RF_ATTR_TENSOR("value", *value), RF_ATTR_TYPE("dtype", value->dtype)),
        };
        RF_TRY(rf_node_add(to, &spec, &edges[i].node));
    }
    RF_TRY(rf_function_inline(f, to, edges, edges + n_arguments));
    return rf_function_add_results(to, edges + n_arguments, n_results);
}

rf_status rf_function_specialize(const rf_graph *f, const rf_tensor *arguments, rf_device device,
                                 rf_graph **out)
{
    rf_graph *to;
    RF_TRY(rf_graph_create(&to));
    to->scope.device = device;
    rf_status status = specialize(f, arguments, to);
    if (status == RF_OK)
        *out = to;
    else
        rf_graph_destroy(to);
    return status;
}

rf_status rf_function_compact(const rf_graph *f, rf_graph **out)
{
    size_t count = rf_function_n_arguments(f);
    rf_tensor *arguments = rf_alloc(count, sizeof *arguments);
    if (!arguments)
        return RF_ERR_MEMORY;
    for (size_t i = 0; i < count; i++)
        arguments[i] = f->nodes.at[i]->out[0];
    rf_status status = rf_function_specialize(f, arguments, RF_ANY_DEVICE, out);
    free(arguments);
    return status;
}

rf_status rf_function_infer(const rf_graph *f, const rf_tensor *arguments, size_t n_arguments,
                            rf_tensor *results, size_t n_results)
{
    if (rf_function_n_arguments(f) != n_arguments || rf_function_n_results(f) != n_results)
        return rf_error(RF_ERR_ARGUMENT, "its functions do not fit its inputs, or each other");
    bool fits = true; /* as in a plan, from the first pass on */
    for (size_t i = 0; i < n_arguments; i++) {
        const rf_tensor *declared = f->nodes.at[i]->out;
        if (declared->dtype != arguments[i].dtype)
            return rf_error(RF_ERR_TYPE, "\"%s\" is %s, but is given %s", f->nodes.at[i]->name,
                            rf_dtype_name(declared->dtype), rf_dtype_name(arguments[i].dtype));
        fits &= rf_shape_equal(declared->shape, arguments[i].shape);
    }
    for (size_t i = 0; i < n_results; i++)
        fits &= rf_node_outputs_are_known(f->nodes.at[f->nodes.count - 1 - i]);
    rf_graph *special = NULL;
    if (!fits)
        RF_TRY(rf_function_specialize(f, arguments, RF_ANY_DEVICE, &special));
    f = special ? special : f;
    for (size_t i = 0; i < n_results; i++)
        results[i] = f->nodes.at[f->nodes.count - n_results + i]->out[0];
    rf_graph_destroy(special);
    return RF_OK;
}
