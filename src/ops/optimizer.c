/* Builds an optimizer's state and its update nodes. */
#include <math.h>
#include <string.h>

#include "ops/apply.h"
#include "ops/basic.h"
#include "ops/variable.h"
#include "rankflow/training.h"

#define MAX_SETTINGS 3
#define MAX_SLOTS 2
#define GLOBAL_STEP "global_step"

typedef struct {
    const char *name;
    double initial, low, high; /* allowed: low <= value < high */
} setting_def;

/* One variable's update. Everything has the variable's dtype. */
typedef struct {
    rf_value variable, gradient, rate;
    rf_value slots[MAX_SLOTS], settings[MAX_SETTINGS], powers[MAX_SETTINGS];
} update;

typedef struct {
    const char *name;
    const char *label; /* of its nodes and slots */
    size_t n_slots;
    setting_def settings[MAX_SETTINGS];
    const char *powers[MAX_SETTINGS]; /* variables that hold settings[i] to the power of the step */
    rf_value (*build)(const rf_optimizer *optimizer, const update *u);
} optimizer_def;

typedef struct slot_list {
    const rf_node *variable;
    rf_value slots[MAX_SLOTS];
    struct slot_list *next;
} slot_list;

struct rf_optimizer {
    rf_graph *graph;
    const optimizer_def *def;
    double fixed_rate, settings[MAX_SETTINGS];
    rf_value rate, weight; /* RF_NONE: a fixed rate; not synchronous */
    rf_value powers[MAX_SETTINGS];
    slot_list *slots;
};

static rf_value add_write(const rf_optimizer *optimizer, const rf_op_def *def, const rf_value *in,
                          size_t n_in, const rf_attr *extra)
{
    rf_attr attrs[3] = { { 0 } }, *next = attrs;
    if (extra)
        *next++ = *extra;
    if (rf_value_is_valid(optimizer->weight))
        *next = (rf_attr)RF_ATTR_BOOL(RF_ONCE_ATTR, true);
    return rf_graph_add(optimizer->graph, def, NULL, in, n_in, attrs);
}

static rf_value build_sgd(const rf_optimizer *optimizer, const update *u)
{
    return add_write(optimizer, &rf_op_apply_gradient_descent,
                     RF_LIST(u->variable, u->rate, u->gradient), NULL);
}

static rf_value build_momentum(const rf_optimizer *optimizer, const update *u)
{
    return add_write(optimizer, &rf_op_apply_momentum,
                     RF_LIST(u->variable, u->slots[0], u->rate, u->gradient, u->settings[0]),
                     RF_ATTRS(RF_ATTR_BOOL("use_nesterov", optimizer->settings[1] != 0)));
}

static rf_value build_adam(const rf_optimizer *optimizer, const update *u)
{
    return add_write(optimizer, &rf_op_apply_adam,
                     RF_LIST(u->variable, u->slots[0], u->slots[1], u->powers[0], u->powers[1],
                             u->rate, u->settings[0], u->settings[1], u->settings[2], u->gradient),
                     NULL);
}

static const optimizer_def optimizer_defs[] = {
    { .name = "sgd", .label = "GradientDescent", .build = build_sgd },
    { .name = "momentum",
      .label = "Momentum",
      .n_slots = 1,
      .settings = { { "momentum", 0.9, 0, INFINITY }, { "nesterov", 0, 0, 2 } },
      .build = build_momentum },
    { .name = "adam",
      .label = "Adam",
      .n_slots = 2,
      .settings = { { "beta_1", 0.9, 0, 1 },
                    { "beta_2", 0.999, 0, 1 },
                    { "epsilon", 1e-8, 0, INFINITY } },
      .powers = { "beta1_power", "beta2_power" },
      .build = build_adam },
};

/* ---- Settings ---- */

static rf_status create(rf_graph *g, const char *type, double learning_rate, rf_optimizer **out)
{
    const optimizer_def *def = NULL;
    for (size_t i = 0; type && i < RF_LENGTH(optimizer_defs); i++)
        if (strcmp(optimizer_defs[i].name, type) == 0)
            def = &optimizer_defs[i];
    if (!def)
        return rf_error(RF_ERR_NOT_FOUND, "no optimizer \"%s\"; there are sgd, momentum and adam",
                        type ? type : "(NULL)");
    if (!isfinite(learning_rate))
        return rf_error(RF_ERR_ARGUMENT, "the learning rate is %g", learning_rate);
    rf_optimizer *optimizer = rf_pool_alloc(&g->pool, 1, sizeof *optimizer);
    if (!optimizer)
        return RF_ERR_MEMORY;
    *optimizer = (rf_optimizer){ .graph = g, .def = def, .fixed_rate = learning_rate };
    for (size_t i = 0; i < MAX_SETTINGS; i++)
        optimizer->settings[i] = def->settings[i].initial;
    *out = optimizer;
    return RF_OK;
}

rf_optimizer *rf_optimizer_create(rf_graph *g, const char *type, double learning_rate)
{
    rf_optimizer *optimizer = NULL;
    g = rf_graph_building(g);
    if (g)
        rf_graph_fail(g, create(g, type, learning_rate, &optimizer));
    return optimizer;
}

static rf_status set(rf_optimizer *optimizer, const char *name, double value)
{
    const optimizer_def *def = optimizer->def;
    for (size_t i = 0; name && i < MAX_SETTINGS && def->settings[i].name; i++) {
        const setting_def *setting = &def->settings[i];
        if (strcmp(setting->name, name) != 0)
            continue;
        if (!(value >= setting->low && value < setting->high))
            return rf_error(RF_ERR_ARGUMENT, "%s is %g, outside [%g, %g)", name, value,
                            setting->low, setting->high);
        optimizer->settings[i] = value;
        return RF_OK;
    }
    return rf_error(RF_ERR_NOT_FOUND, "the optimizer %s has no setting \"%s\"", def->name,
                    name ? name : "(NULL)");
}

void rf_optimizer_set(rf_optimizer *optimizer, const char *setting, double value)
{
    if (optimizer)
        rf_graph_fail(optimizer->graph, set(optimizer, setting, value));
}

void rf_optimizer_set_rate(rf_optimizer *optimizer, rf_value learning_rate)
{
    if (optimizer && rf_graph_tensor(optimizer->graph, learning_rate))
        optimizer->rate = learning_rate;
}

static rf_value as_dtype(rf_graph *g, rf_value x, rf_dtype dtype)
{
    return rf_value_dtype(x) == dtype ? x : rf_cast(g, x, dtype);
}

void rf_optimizer_set_sync(rf_optimizer *optimizer, rf_value examples)
{
    if (optimizer)
        optimizer->weight = examples.graph ? as_dtype(optimizer->graph, examples, RF_FLOAT64)
                                           : rf_scalar(optimizer->graph, RF_FLOAT64, 1);
}

/* ---- State ---- */

static rf_value add_state(rf_graph *g, const char *name, rf_node *beside, const rf_tensor *like,
                          double initial)
{
    rf_value state = RF_NONE;
    RF_WITH (rf_scope_apart(g, name ? "" : NULL, beside))
        state = rf_variable_create(g, name, like->dtype, like->shape, rf_init_constant(initial));
    rf_collection_add(g, RF_OPTIMIZER_STATE, state);
    return state;
}

rf_value rf_global_step(rf_graph *g)
{
    g = rf_graph_building(g);
    if (!g)
        return RF_NONE;
    rf_node *node = rf_map_get(&g->by_name, GLOBAL_STEP);
    if (!node)
        return add_state(g, GLOBAL_STEP, NULL, &(rf_tensor){ RF_INT64, RF_SCALAR, NULL }, 0);
    if (!rf_node_is(node, RF_OP_VARIABLE) || node->out[0].dtype != RF_INT64 ||
        node->out[0].shape.rank)
        return rf_graph_fail(g, rf_error(RF_ERR_EXISTS, "the node \"" GLOBAL_STEP
                                                        "\" is not an int64 scalar variable"));
    return rf_edge_value(g, (rf_edge){ node, 0 });
}

static void find_state(rf_optimizer *optimizer, rf_node *variable, update *u)
{
    rf_graph *g = optimizer->graph;
    const optimizer_def *def = optimizer->def;
    slot_list *list = optimizer->slots;
    while (list && list->variable != variable)
        list = list->next;
    if (!list) {
        list = rf_pool_alloc(&g->pool, 1, sizeof *list);
        if (!list) {
            rf_graph_fail(g, RF_ERR_MEMORY);
            return;
        }
        *list = (slot_list){ .variable = variable, .next = optimizer->slots };
        optimizer->slots = list;
        const char *name = rf_pool_format(&g->pool, "%s/%s", variable->name, def->label);
        for (size_t i = 0; i < def->n_slots; i++)
            list->slots[i] = add_state(g, name, variable, &variable->out[0], 0);
    }
    memcpy(u->slots, list->slots, sizeof u->slots);

    rf_tensor scalar = { variable->out[0].dtype, RF_SCALAR, NULL };
    for (size_t i = 0; i < MAX_SETTINGS && def->powers[i]; i++)
        if (!rf_value_is_valid(optimizer->powers[i]))
            optimizer->powers[i] =
                add_state(g, def->powers[i], variable, &scalar, optimizer->settings[i]);
}

/* ---- Updates ---- */

static rf_value update_variable(rf_optimizer *optimizer, rf_value variable, rf_value gradient)
{
    rf_graph *g = optimizer->graph;
    rf_node *node = rf_variable_node(g, variable);
    if (!node)
        return RF_NONE;
    rf_dtype dtype = node->out[0].dtype;
    update u = { .variable = variable, .gradient = gradient };
    find_state(optimizer, node, &u);

    rf_value result = RF_NONE;
    rf_scope_name(g, node->name);
    RF_WITH (rf_scope_colocate(g, variable)) {
        u.rate = rf_value_is_valid(optimizer->rate) ? as_dtype(g, optimizer->rate, dtype)
                                                    : rf_scalar(g, dtype, optimizer->fixed_rate);
        for (size_t i = 0; i < MAX_SETTINGS && optimizer->def->settings[i].name; i++) {
            u.settings[i] = rf_scalar(g, dtype, optimizer->settings[i]);
            if (optimizer->def->powers[i])
                u.powers[i] = as_dtype(g, optimizer->powers[i], dtype);
        }
        if (rf_value_is_valid(optimizer->weight))
            u.gradient = rf_replica_mean(g, gradient, optimizer->weight);
        result = optimizer->def->build(optimizer, &u);
    }
    rf_scope_end(g);
    return result;
}

/* Advances the powers and the global step. Appends those writes to `writes`, and counts them. */
static size_t finish_step(rf_optimizer *optimizer, rf_value global_step, rf_value *writes)
{
    rf_graph *g = optimizer->graph;
    size_t count = 0;
    for (; count < MAX_SETTINGS && optimizer->def->powers[count]; count++) {
        rf_value power = optimizer->powers[count];
        RF_WITH (rf_scope_colocate(g, power)) {
            rf_value next = rf_scale(g, power, optimizer->settings[count]);
            writes[count] = add_write(optimizer, &rf_op_assign, RF_LIST(power, next), NULL);
        }
    }
    if (global_step.graph) {
        RF_WITH (rf_scope_colocate(g, global_step)) {
            rf_value one = rf_scalar_like(g, global_step, 1);
            writes[count++] =
                add_write(optimizer, &rf_op_assign_add, RF_LIST(global_step, one), NULL);
        }
    }
    return count;
}

rf_value rf_optimizer_apply(rf_optimizer *optimizer, const rf_value *variables,
                            const rf_value *gradients, size_t count, rf_value global_step)
{
    rf_graph *g = optimizer ? rf_graph_building(optimizer->graph) : NULL;
    if (!g)
        return RF_NONE;
    if (count && (!variables || !gradients))
        return rf_graph_fail(g, rf_error(RF_ERR_ARGUMENT, "the variables or gradients are NULL"));
    rf_value *writes = rf_pool_alloc(&g->pool, count + MAX_SETTINGS + 1, sizeof *writes);
    if (!writes)
        return rf_graph_fail(g, RF_ERR_MEMORY);

    size_t n_writes = 0;
    RF_WITH (rf_scope_name(g, optimizer->def->label)) {
        for (size_t i = 0; i < count; i++)
            if (gradients[i].graph)
                writes[n_writes++] = update_variable(optimizer, variables[i], gradients[i]);
        if (!n_writes)
            rf_graph_fail(g, rf_error(RF_ERR_ARGUMENT,
                                      "none of the %zu variables has a gradient, "
                                      "so there is nothing to train",
                                      count));
        RF_WITH (rf_scope_after(g, writes, n_writes))
            n_writes += finish_step(optimizer, global_step, writes + n_writes);
    }
    return rf_named_group(g, optimizer->def->label, writes, n_writes);
}

rf_value rf_optimizer_minimize(rf_optimizer *optimizer, rf_value loss, rf_value global_step)
{
    if (!optimizer)
        return RF_NONE;
    rf_graph *g = optimizer->graph;
    size_t count = 0;
    const rf_value *variables = rf_collection_get(g, RF_TRAINABLE_VARIABLES, &count);
    rf_value *gradients = rf_pool_alloc(&g->pool, count, sizeof *gradients);
    if (!gradients)
        return rf_graph_fail(g, RF_ERR_MEMORY);
    if (rf_gradients(g, loss, variables, count, gradients) != RF_OK)
        return RF_NONE;
    return rf_optimizer_apply(optimizer, variables, gradients, count, global_step);
}
