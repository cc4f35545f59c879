/* TensorFlow 2's If, Case and While. Each of their functions is imported into the graph, with the
 * node's own tensors for arguments, and is then closed: see branches.h and loops.c. */
#include <string.h>

#include "import/tensorflow/control/loops.h"
#include "import/tensorflow/files/functions.h"

#define MOST_DEPTH 8 /* each level of nesting multiplies the work of inferring shapes */

typedef struct {
    rf_graph_file *file;
    rf_import_tensor *results; /* those that were asked for */
    rf_node *effects;
} body;

static rf_status open_body(rf_pending_node *p, const RfPb__FunctionRef *function,
                           size_t n_arguments, body *out)
{
    if (!function)
        return rf_error(RF_ERR_ARGUMENT, "it lacks one of its functions");
    if (p->im->depth == MOST_DEPTH)
        return rf_error(RF_ERR_UNSUPPORTED, "loops and branches nest over %d deep", MOST_DEPTH);
    RF_TRY(rf_graph_file_function(p->im->file, function, &out->file));
    if (out->file->n_arguments != n_arguments)
        return rf_error(RF_ERR_ARGUMENT, "its function takes %zu arguments, but is given %zu",
                        out->file->n_arguments, n_arguments);
    out->results = rf_pool_alloc(&p->pool, out->file->n_results, sizeof *out->results);
    return out->results ? RF_OK : RF_ERR_MEMORY;
}

static const RfPb__FunctionRef *function_attr(const rf_pending_node *p, const char *name)
{
    const RfPb__AttrValue *value = rf_file_node_attr(p->from, name);
    return value && value->value_case == RF_PB__ATTR_VALUE__VALUE_FUNC ? value->func : NULL;
}

static rf_status add_nodes(rf_importer *im, rf_import_request *request,
                           const rf_import_tensor *arguments, const bool *is_skipped, body *b)
{
    const rf_graph_file *file = b->file;
    im->of = rf_pool_alloc(&im->pool, file->n_nodes, sizeof *im->of);
    im->outputs = rf_pool_alloc(&im->pool, file->n_results + 1, sizeof *im->outputs);
    if (!im->of || !im->outputs)
        return RF_ERR_MEMORY;
    for (size_t i = 0; i < file->n_arguments; i++)
        RF_TRY(rf_importer_alias(im, file->arguments[i], 0, arguments[i]));
    size_t *count = &request->options.n_outputs;
    im->outputs[(*count)++] = (rf_file_edge){ file->effects, RF_WHOLE_NODE };
    for (size_t i = 0; i < file->n_results; i++)
        if (!is_skipped || !is_skipped[i])
            im->outputs[(*count)++] = (rf_file_edge){ file->results[i], 0 };
    RF_TRY(im->add_outputs(im));
    b->effects = im->of[file->effects->id].node;
    for (size_t i = 0; i < file->n_results; i++) {
        if (is_skipped && is_skipped[i])
            continue;
        RF_TRY(rf_importer_tensor(im, (rf_file_edge){ file->results[i], 0 }, &b->results[i]));
        if (!b->results[i].edge.node || !b->effects)
            return rf_error(RF_ERR_UNSUPPORTED, "its function's result %zu has no value", i);
    }
    return RF_OK;
}

/* Its nodes' names start with the pending node's and `part`. */
static rf_status import_body(rf_pending_node *p, const char *part,
                             const rf_import_tensor *arguments, const bool *is_skipped, body *b)
{
    rf_importer *outer = p->im;
    rf_import_request request = { .options.ignore_devices = true,
                                  .keeps_defaults = outer->request->keeps_defaults };
    rf_importer im = {
        .file = b->file,
        .g = outer->g,
        .request = &request,
        .branches = outer->branches,
        .last_writes = outer->last_writes,
        .first_values = outer->first_values,
        .unordered_until = outer->unordered_until,
        .allowance = outer->allowance,
        .depth = outer->depth + 1,
        .add_outputs = outer->add_outputs,
        .add_frame = outer->add_frame,
    };
    const char *names = im.g->scope.names;
    im.g->scope.names = rf_pool_format(&p->pool, "%s/%s/", p->spec.name, part);
    rf_status status =
        im.g->scope.names ? add_nodes(&im, &request, arguments, is_skipped, b) : RF_ERR_MEMORY;
    im.g->scope.names = names;
    outer->last_writes = im.last_writes;
    outer->allowance = im.allowance;
    rf_map_release(&im.shared_variables, NULL);
    rf_pool_release(&im.pool);
    return status;
}

/* Whatever has passed a handle on comes before the node, as it would before a read. */
static void wait_for_handles(rf_pending_node *p)
{
    for (size_t i = 0; i < p->from->n_in; i++) {
        rf_node *maker = p->im->of[p->from->in[i].node->id].node;
        if (p->given[i].variable && p->given[i].is_handle && maker && maker != p->given[i].variable)
            p->spec.after.at[p->spec.after.count++] = maker;
    }
}

/* ---- If and Case ---- */

/* The branch's nodes stay where they are, so they may do anything. */
static rf_status take_branch(rf_pending_node *p, body *branch)
{
    RF_TRY(import_body(p, "taken", p->given + 1, NULL, branch));
    rf_node *done;
    p->spec.def = &rf_op_no_op;
    p->spec.after.at[p->spec.after.count++] = branch->effects;
    RF_TRY(rf_node_try_add(p->im->g, &p->spec, &done));
    RF_TRY(rf_pending_finish(p, done, branch->file->n_results));
    for (size_t i = 0; i < branch->file->n_results; i++) {
        rf_node_spec spec = { &rf_op_identity, .in = &branch->results[i].edge, .n_in = 1,
                              .after = { &done, 1 } };
        if (branch->results[i].is_handle)
            p->entry->out[i] = branch->results[i];
        else
            RF_TRY(rf_pending_add_part(p, "output", spec, &p->entry->out[i].edge));
    }
    return RF_OK;
}

/* Each branch's results are those that are tensors in all of them, and then a constant that waits
 * for its assertions. */
static rf_status close_branches(rf_pending_node *p, rf_conditional *c, const body *branches)
{
    size_t n_branches = c->count, n_out = branches[0].file->n_results, count = 0;
    const rf_import_tensor **handles = rf_pool_alloc(&p->pool, n_out, sizeof(rf_import_tensor *));
    rf_edge *results = rf_pool_alloc(&p->pool, n_branches, (n_out + 1) * sizeof *results);
    if (!handles || !results)
        return RF_ERR_MEMORY;
    for (const body *b = branches; b < branches + n_branches; b++)
        for (size_t i = 0; i < n_out; i++)
            handles[i] = b->results[i].is_handle ? &b->results[i] : handles[i];
    for (const body *b = branches; b < branches + n_branches; b++) {
        for (size_t i = 0; i < n_out; i++)
            if (!handles[i])
                results[count++] = b->results[i].edge;
        rf_tensor done = rf_tensor_view(RF_BOOL, RF_SCALAR, &(bool){ true });
        rf_node_spec spec = {
            &rf_op_const,
            .after = { (rf_node **)&b->effects, 1 },
            .attrs = RF_ATTRS(RF_ATTR_TENSOR("value", done), RF_ATTR_TYPE("dtype", RF_BOOL)),
        };
        RF_TRY(rf_pending_add_part(p, "done", spec, &results[count]));
        RF_TRY(rf_branches_assign(p->im->branches, (size_t)results[count++].node->id,
                                  &c->sides[b - branches]));
    }
    size_t per_branch = 1;
    for (size_t i = 0; i < n_out; i++)
        per_branch += !handles[i];
    rf_node *node;
    RF_TRY(rf_branches_join(p->im, p->from, c, p->spec.name, results, per_branch, &node));
    RF_TRY(rf_pending_finish(p, node, n_out));
    for (size_t i = 0, index = 0; i < n_out; i++)
        p->entry->out[i] = handles[i] ? (rf_import_tensor){ handles[i]->edge, .is_handle = true }
                                      : (rf_import_tensor){ .edge = { node, (int)index++ } };
    return RF_OK;
}

static rf_status add_branches(rf_pending_node *p, rf_conditional *c, body *branches)
{
    rf_branches *b = p->im->branches;
    for (size_t i = 0; i < c->count; i++) {
        rf_short_text part;
        snprintf(part.text, sizeof part.text, "branch_%zu", i);
        RF_TRY(rf_branches_set_scope(b, (rf_branch_scope){ c->scope, &c->sides[i] }));
        RF_TRY(import_body(p, part.text, p->given + 1, NULL, &branches[i]));
    }
    return close_branches(p, c, branches);
}

/* The node itself may be in a branch of a Switch, and then so is all of its own. */
static rf_status add_conditional(rf_pending_node *p, body *branches, size_t count)
{
    rf_branches *b = p->im->branches;
    rf_edge *in = rf_pool_alloc(&p->pool, p->from->n_in, sizeof *in);
    for (size_t i = 0; in && i < p->from->n_in; i++)
        in[i] = p->given[i].edge;
    const rf_side *parent = NULL;
    rf_node_spec whole = { .in = in, .n_in = p->from->n_in, .after = p->spec.after };
    RF_TRY(in ? rf_branches_find_side(b, &whole, &parent) : RF_ERR_MEMORY);
    const rf_tensor *index = rf_edge_tensor(in[0]);
    if (index->data && index->shape.rank == 0 && !p->given[0].is_handle &&
        rf_dtype_in(index->dtype, RF_ONLY(RF_BOOL) | RF_ONLY(RF_INT32))) {
        RF_TRY(rf_branches_set_scope(b, (rf_branch_scope){ b->scope.first, parent }));
        return take_branch(p, &branches[rf_case_choose(index, count)]);
    }
    if (rf_node_is(in[0].node, RF_OP_VARIABLE)) /* which a branch may write */
        RF_TRY(rf_pending_add_part(
            p, "index", (rf_node_spec){ &rf_op_identity, .in = &p->given[0].edge, .n_in = 1 }, in));
    rf_conditional *c;
    RF_TRY(rf_branches_open(b, parent, in[0], count, &c));
    c->after = p->spec.after;
    rf_status status = add_branches(p, c, branches);
    c->is_closed = true;
    return status;
}

static rf_status lower_branches(rf_pending_node *p, const RfPb__FunctionRef *const *functions,
                                size_t count)
{
    if (!p->from->n_in || !count)
        return rf_error(RF_ERR_ARGUMENT, "it has no inputs, or no branches");
    body *branches = rf_pool_alloc(&p->pool, count, sizeof *branches);
    if (!branches)
        return RF_ERR_MEMORY;
    for (size_t i = 0; i < count; i++) {
        RF_TRY(open_body(p, functions[i], p->from->n_in - 1, &branches[i]));
        if (branches[i].file->n_results != branches[0].file->n_results)
            return rf_error(RF_ERR_ARGUMENT, "its branches have different numbers of results");
    }
    wait_for_handles(p);
    rf_importer *im = p->im;
    rf_branch_scope outer = im->branches->scope;
    size_t unordered_until = im->unordered_until;
    if (!im->depth && !p->from->follows_write)
        im->unordered_until = im->g->nodes.count;
    rf_status status = add_conditional(p, branches, count);
    im->unordered_until = unordered_until;
    rf_status left = rf_branches_set_scope(im->branches, outer);
    return status == RF_OK ? left : status;
}

rf_status rf_lower_if(rf_pending_node *p)
{
    const RfPb__FunctionRef *functions[] = { function_attr(p, "else_branch"),
                                             function_attr(p, "then_branch") };
    return lower_branches(p, functions, RF_LENGTH(functions));
}

rf_status rf_lower_case(rf_pending_node *p)
{
    const RfPb__AttrValue *list = rf_file_node_attr(p->from, "branches");
    if (!list || list->value_case != RF_PB__ATTR_VALUE__VALUE_LIST)
        return rf_error(RF_ERR_ARGUMENT, "attribute branches is missing");
    return lower_branches(p, (const RfPb__FunctionRef *const *)list->list->func,
                          list->list->n_func);
}

/* ---- While ---- */

static bool passes_argument_on(const rf_graph_file *file, size_t index)
{
    const rf_file_node *node = file->results[index];
    while (strcmp(node->op, "Identity") == 0 && node->n_in)
        node = node->in[0].node;
    return node == file->arguments[index];
}

/* TensorFlow carries whatever the body uses, and also lists that grow, for its own gradient. Those
 * are handles here, which nothing can read, so the body need not fill them. */
static rf_status add_arguments(rf_pending_node *p, const body *step, rf_import_tensor *arguments,
                               bool *is_fixed, rf_pending_loop *loop)
{
    for (size_t i = 0; i < p->from->n_in; i++) {
        const rf_import_tensor *given = &p->given[i];
        arguments[i] =
            (rf_import_tensor){ given->edge, given->variable, .is_handle = given->is_handle };
        is_fixed[i] = passes_argument_on(step->file, i) || (given->is_handle && !given->variable);
        if (is_fixed[i])
            continue;
        if (given->is_handle)
            return rf_error(RF_ERR_UNSUPPORTED, "its body puts another variable in input %zu", i);
        const char *name =
            rf_pool_format(&p->pool, "%s/%s", p->spec.name, step->file->arguments[i]->name);
        if (!RF_PUSH(loop->carried, (rf_carried){ .initial = given->edge }))
            return RF_ERR_MEMORY;
        rf_carried *value = &loop->carried.at[loop->carried.count - 1];
        RF_TRY(name ? rf_while_add_argument(p->im->g, name, value->initial, &value->argument)
                    : RF_ERR_MEMORY);
        arguments[i] = (rf_import_tensor){ .edge = value->argument };
    }
    return loop->carried.count ? RF_OK : rf_error(RF_ERR_UNSUPPORTED, "its body changes nothing");
}

static rf_status add_functions(rf_pending_node *p, rf_import_tensor *arguments, bool *is_fixed,
                               rf_pending_loop *loop)
{
    size_t n_in = p->from->n_in;
    body test, step;
    RF_TRY(open_body(p, function_attr(p, "cond"), n_in, &test));
    RF_TRY(open_body(p, function_attr(p, "body"), n_in, &step));
    if (test.file->n_results != 1 || step.file->n_results != n_in)
        return rf_error(RF_ERR_ARGUMENT, "its functions have the wrong numbers of results");
    RF_TRY(add_arguments(p, &step, arguments, is_fixed, loop));
    RF_TRY(import_body(p, "condition", arguments, NULL, &test));
    RF_TRY(import_body(p, "body", arguments, is_fixed, &step));
    loop->condition = test.results[0].edge;
    for (size_t i = 0, at = 0; i < n_in; i++) {
        if (!is_fixed[i] && step.results[i].is_handle)
            return rf_error(RF_ERR_UNSUPPORTED, "its body puts a resource in input %zu", i);
        if (!is_fixed[i])
            loop->carried.at[at++].next = step.results[i].edge;
    }
    return RF_OK;
}

static rf_status add_loop(rf_pending_node *p, rf_pending_loop *loop)
{
    size_t n_in = p->from->n_in;
    rf_import_tensor *arguments = rf_pool_alloc(&p->pool, n_in, sizeof *arguments);
    bool *is_fixed = rf_pool_alloc(&p->pool, n_in, sizeof *is_fixed);
    if (!arguments || !is_fixed)
        return RF_ERR_MEMORY;
    wait_for_handles(p);
    rf_status status = rf_pending_open_loop(p, p->spec.name, loop);
    if (status == RF_OK)
        status = add_functions(p, arguments, is_fixed, loop);
    rf_node *end;
    RF_TRY(rf_pending_close_loop(p, loop, status, &end));
    RF_TRY(rf_pending_finish(p, end, n_in));
    for (size_t i = 0, at = 0; i < n_in; i++)
        p->entry->out[i] =
            is_fixed[i] ? arguments[i] : (rf_import_tensor){ .edge = loop->carried.at[at++].last };
    return RF_OK;
}

rf_status rf_lower_while(rf_pending_node *p)
{
    rf_pending_loop loop = { 0 };
    rf_status status = add_loop(p, &loop);
    free(loop.carried.at);
    return status;
}
