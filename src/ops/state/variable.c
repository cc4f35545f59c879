#include "ops/state/variable.h"

#include <string.h>

#include "ops/basic.h"
#include "ops/state/table.h"

static rf_status infer_variable(const rf_infer_args *args)
{
    RF_TRY(rf_infer_declared(args));
    if (!rf_shape_is_known(args->out[0].shape))
        return rf_error(RF_ERR_SHAPE, "a variable's shape must be fully known, not %s",
                        rf_shape_text(args->out[0].shape).text);
    return RF_OK;
}

static const rf_op_def op_variable = {
    .name = "VariableV2",
    .label = "Variable",
    .n_outputs = 1,
    .attrs = rf_declared_attr_defs,
    .attrs_size = sizeof(rf_declared_attrs),
    .flags = RF_OP_VARIABLE,
    .infer = infer_variable,
};
RF_REGISTER_OP(op_variable)

/* ---- IsVariableInitialized ---- */

static rf_status infer_is_initialized(const rf_infer_args *args)
{
    args->out[0] = (rf_tensor){ RF_BOOL, RF_SCALAR, NULL };
    return RF_OK;
}

static rf_status compute_is_initialized(const rf_kernel_args *args)
{
    atomic_bool *is_set = args->in[0].data; /* NULL where a feed stands for the variable */
    *(uint8_t *)args->out[0].data = !is_set || atomic_load(is_set);
    return RF_OK;
}

static const rf_op_def op_is_initialized = {
    .name = "IsVariableInitialized",
    .inputs = { { "ref", "dtype", RF_ANY_DTYPE, 0 } },
    .n_outputs = 1,
    .flags = RF_OP_PROBES | RF_OP_SHAPE_ONLY | RF_OP_STATEFUL,
    .infer = infer_is_initialized,
    .compute = compute_is_initialized,
};
RF_REGISTER_OP(op_is_initialized)

/* ---- Assign ---- */

/* A variable keeps its shape, so a value of another is refused even without validate_shape. */
static const rf_attr_def assign_attr_defs[] = { RF_ALWAYS_LOCKED,
                                                RF_IGNORED(validate_shape),
                                                { 0 } };

const rf_attr_def rf_write_attr_defs[] = { RF_ALWAYS_LOCKED, { 0 } };

static rf_status infer_assign(const rf_infer_args *args)
{
    if (!rf_shape_merge(args->in[0].shape, args->in[1].shape, NULL))
        return rf_error(RF_ERR_SHAPE, "the variable has shape %s, but the value has %s",
                        rf_shape_text(args->in[0].shape).text,
                        rf_shape_text(args->in[1].shape).text);
    return rf_infer_like_input(args);
}

static rf_status compute_assign(const rf_kernel_args *args)
{
    memmove(args->in[0].data, args->in[1].data, rf_tensor_bytes(&args->in[0]));
    return RF_OK;
}

const rf_op_def rf_op_assign = {
    .name = "Assign",
    .symbol = "assign",
    .inputs = { { "ref", "T", RF_ANY_DTYPE, RF_INPUT_REF }, { "value", "T", RF_ANY_DTYPE, 0 } },
    .n_outputs = 1,
    .attrs = assign_attr_defs,
    .flags = RF_OP_INITIALIZES | RF_OP_ELEMENTWISE,
    .infer = infer_assign,
    .compute = compute_assign,
};
RF_REGISTER_OP(rf_op_assign)

rf_value rf_assign(rf_graph *g, rf_value variable, rf_value value)
{
    return rf_graph_add(g, &rf_op_assign, NULL, RF_LIST(variable, value), NULL);
}

/* ---- Making variables ---- */

rf_node *rf_variable_node(rf_graph *g, rf_value variable)
{
    g = rf_graph_building(g);
    if (!g || !rf_graph_tensor(g, variable))
        return NULL;
    rf_node *node = g->nodes.at[variable.node];
    if (rf_node_is(node, RF_OP_VARIABLE))
        return node;
    rf_graph_fail(g, rf_error(RF_ERR_ARGUMENT, "\"%s\" is not a variable", node->name));
    return NULL;
}

rf_graph *rf_scope_apart(rf_graph *g, const char *names, rf_node *with)
{
    if (!rf_scope_begin(g))
        return g;
    if (names)
        g->scope.names = names;
    else
        rf_graph_fail(g, RF_ERR_MEMORY);
    g->scope.after = (rf_node_list){ 0 };
    if (with) {
        g->scope.colocate = with->colocate ? with->colocate : with;
        g->scope.device = with->device;
    }
    return g;
}

static rf_node *declare(rf_graph *g, const char *names, const char *name, const rf_tensor *like,
                        const rf_table_traits *table)
{
    rf_value variable = RF_NONE;
    RF_WITH (rf_scope_apart(g, names, NULL))
        variable =
            rf_graph_add(g, &op_variable, name, NULL, 0,
                         RF_ATTRS(RF_ATTR_TYPE("dtype", like->dtype),
                                  RF_ATTR_SHAPE("shape", like->shape), RF_TABLE_ATTRS(table)));
    return rf_variable_node(g, variable);
}

static rf_value initialize_with(rf_graph *g, rf_node *node, rf_value initial)
{
    rf_value variable = rf_edge_value(g, (rf_edge){ node, 0 }), assign = RF_NONE;
    RF_WITH (rf_scope_apart(g, rf_pool_format(&g->pool, "%s/", node->name), node))
        assign =
            rf_graph_add(g, rf_node_is_opaque(node) ? &rf_op_initialize_table : &rf_op_assign, NULL,
                         (rf_value[]){ variable, initial }, rf_node_is_keyed(node) ? 1 : 2, NULL);
    if (!rf_graph_building(g))
        return RF_NONE;
    node->initializer = g->nodes.at[assign.node];
    rf_collection_add(g, RF_GLOBAL_VARIABLES, variable);
    return variable;
}

static rf_value make_trainable(rf_graph *g, rf_value variable)
{
    if (rf_dtype_in(rf_value_dtype(variable), RF_ANY_FLOATS))
        rf_collection_add(g, RF_TRAINABLE_VARIABLES, variable);
    return variable;
}

rf_value rf_variable(rf_graph *g, const char *name, rf_value initial)
{
    g = rf_graph_building(g);
    const rf_tensor *like = g ? rf_graph_tensor(g, initial) : NULL;
    rf_node *node = like ? declare(g, g->scope.names, name, like, &(rf_table_traits){ 0 }) : NULL;
    return node ? make_trainable(g, initialize_with(g, node, initial)) : RF_NONE;
}

/* All workers must agree on the seed, so without one the table's name stands in. */
static rf_status complete_form(const rf_graph *g, const char *name, const rf_tensor *like,
                               rf_initializer initializer, rf_table_form *form)
{
    uint64_t own = (uint64_t)initializer.seed;
    for (const char *c = name; initializer.seed == RF_NO_SEED && *c; c++)
        own = rf_id_hash((int64_t)(own + (unsigned char)*c));
    form->seed = (int64_t)rf_id_hash((int64_t)(rf_id_hash(g->seed) + own));
    return form->is_keyed
               ? rf_initial_rows(initializer, like->shape.dims[like->shape.rank - 1], form)
               : RF_OK;
}

static rf_value create(rf_graph *g, const char *name, const rf_tensor *like,
                       rf_initializer initializer, rf_table_traits table)
{
    if (name && rf_table_is_opaque(&table.form))
        rf_graph_fail(g, complete_form(g, name, like, initializer, &table.form));
    rf_node *node = declare(g, "", name, like, &table);
    if (!node)
        return RF_NONE;
    if (table.form.is_keyed)
        return initialize_with(g, node, RF_NONE);
    /* Colocation lets each server make the initial value of its own shard. */
    rf_value initial = RF_NONE;
    RF_WITH (rf_scope_apart(g, rf_pool_format(&g->pool, "%s/Initializer/", node->name), node))
        initial = rf_initial_value(g, initializer, like->dtype, like->shape);
    return initialize_with(g, node, initial);
}

rf_value rf_variable_create(rf_graph *g, const char *name, rf_dtype dtype, rf_shape shape,
                            rf_initializer initializer)
{
    const rf_node *beside = rf_graph_building(g) ? g->scope.colocate : NULL;
    rf_table_traits table = { beside && rf_node_is_table(beside) && shape.rank > 0 &&
                                  shape.dims[0] == rf_shape_rows(beside->out[0].shape),
                              .keys_of = NULL };
    if (table.is_table && rf_node_is_keyed(beside)) {
        table.form.is_keyed = true;
        table.form.max_rows = rf_node_table_traits(beside).form.max_rows;
        table.keys_of = beside->name;
    }
    return create(g, name, &(rf_tensor){ dtype, shape, NULL }, initializer, table);
}

static rf_status check_same_kind(const rf_node *node, const rf_table_traits *asked)
{
    rf_table_traits own = rf_node_table_traits(node);
    if (asked->is_table && !own.is_table)
        return rf_error(RF_ERR_EXISTS, "variable \"%s\" exists, but not as a table", node->name);
    if (asked->is_table && asked->form.is_keyed != own.form.is_keyed)
        return rf_error(RF_ERR_EXISTS, "variable \"%s\" is %sa key table", node->name,
                        own.form.is_keyed ? "" : "not ");
    return RF_OK;
}

static rf_status check_reuse(const rf_node *node, rf_reuse reuse, rf_dtype dtype, rf_shape shape)
{
    if (!rf_node_is(node, RF_OP_VARIABLE))
        return rf_error(RF_ERR_EXISTS, "variable \"%s\": a %s node has that name", node->name,
                        node->def->name);
    if (reuse == RF_CREATE)
        return rf_error(RF_ERR_EXISTS,
                        "variable \"%s\" exists already; to share it, open its scope with RF_REUSE",
                        node->name);
    if (node->out[0].dtype != dtype)
        return rf_error(RF_ERR_TYPE, "variable \"%s\" is %s, not %s", node->name,
                        rf_dtype_name(node->out[0].dtype), rf_dtype_name(dtype));
    RF_TRY(rf_shape_check(shape));
    if (!rf_shape_merge(node->out[0].shape, shape, NULL))
        return rf_error(RF_ERR_SHAPE, "variable \"%s\" has shape %s, not %s", node->name,
                        rf_shape_text(node->out[0].shape).text, rf_shape_text(shape).text);
    return RF_OK;
}

rf_value rf_variable_get(rf_graph *g, const char *name, const rf_tensor *like,
                         rf_initializer initializer, rf_table_traits table)
{
    g = rf_graph_building(g);
    if (!g)
        return RF_NONE;
    rf_status status = rf_name_check(name);
    if (status != RF_OK)
        return rf_graph_fail(g, status);
    const char *full = rf_pool_format(&g->pool, "%s%s", g->scope.variables, name);
    if (!full)
        return rf_graph_fail(g, RF_ERR_MEMORY);

    rf_node *existing = rf_map_get(&g->by_name, full);
    if (existing) {
        status = rf_node_is(existing, RF_OP_VARIABLE) ? check_same_kind(existing, &table) : RF_OK;
        if (status == RF_OK)
            status = check_reuse(existing, g->scope.reuse, like->dtype, like->shape);
        return status == RF_OK ? rf_edge_value(g, (rf_edge){ existing, 0 })
                               : rf_graph_fail(g, status);
    }
    if (g->scope.reuse == RF_REUSE)
        return rf_graph_fail(g,
                             rf_error(RF_ERR_NOT_FOUND,
                                      "variable \"%s\" does not exist, so cannot be reused", full));
    return make_trainable(g, create(g, full, like, initializer, table));
}

rf_value rf_get_variable(rf_graph *g, const char *name, rf_dtype dtype, rf_shape shape,
                         rf_initializer initializer)
{
    return rf_variable_get(g, name, &(rf_tensor){ dtype, shape, NULL }, initializer,
                           (rf_table_traits){ 0 });
}

rf_value rf_freeze(rf_graph *g, rf_value variable)
{
    if (!rf_variable_node(g, variable))
        return RF_NONE;
    rf_collection_remove(rf_graph_resolve(g), RF_TRAINABLE_VARIABLES, variable);
    return variable;
}

rf_value rf_variables_initializer(rf_graph *g, const rf_value *variables, size_t count)
{
    g = rf_graph_building(g);
    if (!g)
        return RF_NONE;
    if (count && !variables)
        return rf_graph_fail(g, rf_error(RF_ERR_ARGUMENT, "the list of variables is NULL"));
    rf_value *assigns = rf_pool_alloc(&g->pool, count, sizeof *assigns);
    if (!assigns)
        return rf_graph_fail(g, RF_ERR_MEMORY);
    for (size_t i = 0; i < count; i++) {
        const rf_node *node = rf_variable_node(g, variables[i]);
        if (!node)
            return RF_NONE;
        if (!node->initializer)
            return rf_graph_fail(
                g, rf_error(RF_ERR_STATE, "variable \"%s\" has no initial value", node->name));
        assigns[i] = rf_edge_value(g, (rf_edge){ node->initializer, RF_WHOLE_NODE });
    }
    return rf_named_group(g, "init", assigns, count);
}

rf_value rf_global_variables_initializer(rf_graph *g)
{
    size_t count = 0;
    const rf_value *variables = rf_collection_get(g, RF_GLOBAL_VARIABLES, &count);
    return rf_variables_initializer(g, variables, count);
}
