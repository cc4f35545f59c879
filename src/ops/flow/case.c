/* RfCase: runs one of several branches. */
#include "ops/flow/lists.h"
#include "ops/flow/outline.h"
#include "ops/shape.h"
#include "rankflow/control_flow.h"

static size_t count_results(const void *attrs, size_t n_in)
{
    (void)n_in;
    return rf_function_n_results(((const rf_call_attrs *)attrs)->functions.at[0]);
}

/* A blank of no length stands for a value that its branch does not have. */
static bool gives_way(rf_shape shape, rf_shape other)
{
    return rf_list_is_blank(shape) &&
           (!shape.dims[0] || (other.rank > 0 && shape.dims[0] == other.dims[0]));
}

static rf_shape join_shapes(rf_shape a, rf_shape b)
{
    return gives_way(a, b) ? b : gives_way(b, a) ? a : rf_shape_common(a, b);
}

static rf_status join_branch(const rf_infer_args *args, const rf_graph *branch, rf_tensor *results)
{
    RF_TRY(rf_function_infer(branch, args->in + 1, args->n_in - 1, results, args->n_out));
    for (size_t i = 0; i < args->n_out; i++) {
        if (results[i].dtype != args->out[i].dtype)
            return rf_error(RF_ERR_TYPE, "result %zu is %s in one branch, and %s in another", i,
                            rf_dtype_name(args->out[i].dtype), rf_dtype_name(results[i].dtype));
        args->out[i].shape = join_shapes(args->out[i].shape, results[i].shape);
    }
    return RF_OK;
}

static rf_status infer_case(const rf_infer_args *args)
{
    rf_function_list branches = ((const rf_call_attrs *)args->attrs)->functions;
    const rf_tensor *index = &args->in[0];
    if (!rf_dtype_in(index->dtype, RF_ONLY(RF_BOOL) | RF_ONLY(RF_INT32)))
        return rf_error(RF_ERR_TYPE, "its branch is chosen by %s, expected bool or int32",
                        rf_dtype_name(index->dtype));
    if (index->shape.rank > 0)
        return rf_error(RF_ERR_SHAPE,
                        "its branch is chosen by a tensor of shape %s, expected a scalar",
                        rf_shape_text(index->shape).text);
    for (size_t i = 0; i < branches.count; i++)
        if (rf_function_n_arguments(branches.at[i]) != args->n_in - 1 ||
            rf_function_n_results(branches.at[i]) != args->n_out ||
            rf_function_end_of_written(branches.at[i]))
            return rf_error(RF_ERR_ARGUMENT, "its functions do not fit its inputs, or each other");
    const rf_graph *first = branches.at[index->data ? rf_case_choose(index, branches.count) : 0];
    RF_TRY(rf_function_infer(first, args->in + 1, args->n_in - 1, args->out, args->n_out));
    rf_tensor *results = rf_alloc(args->n_out, sizeof *results);
    rf_status status = results ? RF_OK : RF_ERR_MEMORY;
    for (size_t i = 1; i < branches.count && !index->data && status == RF_OK; i++)
        status = join_branch(args, branches.at[i], results);
    free(results);
    return status;
}

static bool has_open_shapes(const rf_node *node)
{
    bool is_open = !rf_node_outputs_are_known(node);
    rf_function_list functions =
        rf_node_is(node, RF_OP_CALLS) ? rf_node_functions(node) : (rf_function_list){ 0 };
    for (size_t i = 0; i < functions.count; i++)
        for (size_t id = 0; id < functions.at[i]->nodes.count && !is_open; id++)
            is_open = has_open_shapes(functions.at[i]->nodes.at[id]);
    return is_open;
}

bool rf_case_may_choose_shapes(const rf_node *node, size_t input)
{
    if (node->def != &rf_op_case)
        return false;
    const rf_tensor *tensor = rf_edge_tensor(node->in[input]);
    return (input == 0 || (tensor->dtype == RF_BOOL && tensor->shape.rank == 0)) &&
           has_open_shapes(node);
}

/* ---- The gradient: another RfCase, whose branches compute again what they need ---- */

/* `in` is the node's inputs after the first, and then the gradients that reach its outputs. */
static rf_status differentiate(const rf_graph *branch, const rf_grad_args *args, const rf_value *in,
                               size_t n_in, rf_graph *g, rf_graph *f)
{
    size_t n_arguments = args->n_in - 1, n_ys = 0, n_xs = 0;
    rf_edge *edges = rf_pool_alloc(&f->pool, n_in + args->n_out + n_arguments, sizeof *edges);
    if (!edges)
        return RF_ERR_MEMORY;
    rf_edge *ys = edges + n_in, *xs = ys + args->n_out;
    for (size_t i = 0; i < n_in; i++)
        RF_TRY(rf_function_add_argument(f, i < n_arguments ? branch->nodes.at[i]->name : "dy",
                                        rf_graph_tensor(g, in[i]), &edges[i]));
    RF_TRY(rf_function_inline(branch, f, edges, ys));
    for (size_t i = 0; i < args->n_out; i++)
        if (rf_value_is_valid(args->dy[i]))
            ys[n_ys++] = ys[i];
    for (size_t i = 0; i < n_arguments; i++)
        if (args->wanted[i + 1])
            xs[n_xs++] = edges[i];
    RF_TRY(rf_function_pull_back(f, ys, edges + n_arguments, n_ys, xs, n_xs, xs));
    return rf_function_add_results(f, xs, n_xs);
}

static rf_status add_gradient(rf_graph *g, const rf_grad_args *args, rf_graph **backward)
{
    rf_function_list branches = ((const rf_call_attrs *)args->attrs)->functions;
    rf_value *in = rf_pool_alloc(&g->pool, args->n_in + args->n_out, sizeof *in);
    if (!in)
        return RF_ERR_MEMORY;
    size_t n_in = 0;
    for (size_t i = 0; i < args->n_in; i++)
        in[n_in++] = args->in[i];
    for (size_t i = 0; i < args->n_out; i++)
        if (rf_value_is_valid(args->dy[i]))
            in[n_in++] = args->dy[i];
    for (size_t i = 0; i < branches.count; i++) {
        rf_graph *f;
        RF_TRY(rf_graph_create(&f));
        rf_status status = differentiate(branches.at[i], args, in + 1, n_in - 1, g, f);
        if (status == RF_OK)
            status = rf_function_compact(f, &backward[i]);
        rf_graph_destroy(f);
        RF_TRY(status);
    }
    rf_value dx =
        rf_graph_add(g, &rf_op_case, NULL, in, n_in,
                     RF_ATTRS(RF_ATTR_FUNCTIONS(RF_FUNCTIONS_ATTR, backward, branches.count)));
    for (size_t i = 1; i < args->n_in; i++) {
        if (args->wanted[i]) {
            args->dx[i] = dx;
            dx.output++;
        }
    }
    return RF_OK;
}

static void case_gradient(rf_graph *g, const rf_grad_args *args)
{
    size_t count = ((const rf_call_attrs *)args->attrs)->functions.count;
    rf_graph **backward = rf_pool_alloc(&g->pool, count, sizeof(rf_graph *));
    rf_graph_fail(g, backward ? add_gradient(g, args, backward) : RF_ERR_MEMORY);
    for (size_t i = 0; backward && i < count; i++)
        rf_graph_destroy(backward[i]);
}

const rf_op_def rf_op_case = {
    .name = "RfCase",
    .inputs = { { "inputs", NULL, RF_ANY_DTYPE, RF_INPUT_LIST } },
    .count_outputs = count_results,
    .attrs = rf_call_attr_defs,
    .attrs_size = sizeof(rf_call_attrs),
    .flags = RF_OP_CALLS,
    .infer = infer_case,
    .compute = rf_compute_call,
    .gradient = case_gradient,
};
RF_REGISTER_OP(rf_op_case)

/* ---- Building ---- */

static rf_status close_case(rf_outline *o, rf_edge index, const rf_edge *results, size_t n_branches,
                            size_t count, rf_node **out)
{
    RF_TRY(rf_outline_survey(o, results, n_branches * count));
    for (size_t i = 0; i < o->randoms.count; i++) {
        rf_edge state;
        RF_TRY(rf_outline_draw_state(o, o->randoms.at[i], &state));
        if (!RF_PUSH(o->states, state) || !RF_PUSH(o->arguments, state))
            return RF_ERR_MEMORY;
    }
    for (size_t i = 0; i < n_branches; i++)
        RF_TRY(rf_outline_add_function(o, results + i * count, count));
    rf_edge_list in = { rf_pool_alloc(&o->pool, o->arguments.count + 1, sizeof(rf_edge)), 1, 0 };
    if (!in.at)
        return RF_ERR_MEMORY;
    in.at[0] = index;
    for (size_t i = 0; i < o->arguments.count; i++)
        in.at[in.count++] = o->arguments.at[i];
    return rf_outline_add_call(o, &rf_op_case, in, out);
}

rf_status rf_case_close(const rf_region *region, rf_edge index, const rf_edge *results,
                        size_t n_branches, size_t count, rf_node **out)
{
    rf_outline o = { .region = region };
    rf_status status = close_case(&o, index, results, n_branches, count, out);
    rf_outline_release(&o);
    return status;
}

static rf_status build(rf_graph *g, rf_value index, rf_dtype dtype, rf_branch *const *branches,
                       size_t n_branches, void *context, rf_value *results, size_t count)
{
    rf_edge chooser, *edges = rf_pool_alloc(&g->pool, n_branches, count * sizeof *edges);
    rf_region region = { g, rf_pool_format(&g->pool, "%scase", g->scope.names), g->nodes.count,
                         .after = g->scope.after };
    if (!edges || !region.name)
        return RF_ERR_MEMORY;
    if (!branches || !n_branches || !results || !count)
        return rf_error(RF_ERR_ARGUMENT, "it has no branches, or no results");
    RF_TRY(rf_graph_edge(g, index, false, &chooser));
    if (rf_edge_tensor(chooser)->dtype != dtype)
        return rf_error(RF_ERR_TYPE, "\"%s\" is %s, expected %s", rf_edge_name(chooser),
                        rf_dtype_name(rf_edge_tensor(chooser)->dtype), rf_dtype_name(dtype));
    for (size_t b = 0; b < n_branches; b++) {
        if (!branches[b])
            return rf_error(RF_ERR_ARGUMENT, "a branch is NULL");
        for (size_t i = 0; i < count; i++)
            results[i] = RF_NONE;
        branches[b](g, results, context);
        RF_TRY(rf_graph_status(g));
        for (size_t i = 0; i < count; i++)
            RF_TRY(rf_graph_edge(g, results[i], false, &edges[b * count + i]));
    }
    rf_node *node;
    RF_TRY(rf_case_close(&region, chooser, edges, n_branches, count, &node));
    for (size_t i = 0; i < count; i++)
        results[i] = rf_edge_value(g, (rf_edge){ node, (int)i });
    return RF_OK;
}

static rf_status build_as(const char *name, rf_graph *g, rf_value index, rf_dtype dtype,
                          rf_branch *const *branches, size_t n_branches, void *context,
                          rf_value *results, size_t count)
{
    if (rf_graph_building(g)) {
        g = rf_graph_building(g);
        RF_WITH (rf_scope_name(g, name)) {
            rf_status status =
                build(g, index, dtype, branches, n_branches, context, results, count);
            if (status != RF_OK)
                rf_graph_fail(g, rf_error_wrap(status, "rf_%s", name));
        }
    }
    return rf_flow_finish(g, results, count);
}

rf_status rf_cond(rf_graph *g, rf_value predicate, rf_branch *if_true, rf_branch *if_false,
                  void *context, rf_value *results, size_t count)
{
    rf_branch *const branches[] = { if_false, if_true };
    return build_as("cond", g, predicate, RF_BOOL, branches, 2, context, results, count);
}

rf_status rf_switch_case(rf_graph *g, rf_value index, rf_branch *const *branches, size_t n_branches,
                         void *context, rf_value *results, size_t count)
{
    return build_as("switch_case", g, index, RF_INT32, branches, n_branches, context, results,
                    count);
}
