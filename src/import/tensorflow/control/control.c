/* tf.cond and tf.Assert. A predicate that is known by now picks its branch here. Any other gets
 * gates, and then an RfCase (see branches.c) or a merge. */
#include <string.h>

#include "import/tensorflow/pending_node.h"
#include "ops/basic.h"
#include "ops/control.h"

static rf_status pass_input_on(rf_pending_node *p, size_t input)
{
    p->spec.def = &rf_op_identity;
    p->spec.in = &p->given[input].edge;
    p->spec.n_in = 1;
    rf_node *node;
    RF_TRY(rf_node_try_add(p->im->g, &p->spec, &node));
    return rf_pending_finish(p, node, 2);
}

/* ---- Switch ---- */

static bool passes_variable(const rf_pending_node *p)
{
    return p->given[0].is_handle || (p->given[0].variable && strcmp(p->from->op, "RefSwitch") == 0);
}

/* A variable must not be read on its way, so its users wait for a gate of the predicate. */
static rf_status add_gates(rf_pending_node *p)
{
    bool is_variable = passes_variable(p);
    RF_TRY(is_variable ? rf_pending_pass_variable_on(p, 0, 2) : pass_input_on(p, 0));
    rf_edge predicate = p->given[1].edge, passed = { p->entry->node, 0 };
    for (size_t when = 0; when < 2; when++) {
        rf_node_spec spec = {
            .def = &rf_op_gate,
            .in = (rf_edge[]){ is_variable ? predicate : passed, predicate },
            .n_in = 2,
            .after = { &p->entry->node, is_variable },
            .attrs = RF_ATTRS(RF_ATTR_BOOL(RF_GATE_WHEN_ATTR, when)),
        };
        rf_import_tensor *out = &p->entry->out[when];
        rf_edge gate;
        RF_TRY(rf_pending_add_part(p, when ? "true" : "false", spec, &gate));
        *out = is_variable ? p->given[0] : (rf_import_tensor){ .edge = gate };
        out->gate = is_variable ? gate.node : NULL;
    }
    return RF_OK;
}

rf_status rf_lower_switch(rf_pending_node *p)
{
    RF_TRY(rf_pending_check_arity(p, 2));
    const rf_tensor *predicate = rf_edge_tensor(p->given[1].edge);
    if (predicate->dtype != RF_BOOL || predicate->shape.rank != 0 || !predicate->data)
        return add_gates(p);
    size_t taken = rf_tensor_int(predicate, 0) != 0;
    if (passes_variable(p))
        return rf_pending_pass_variable_on(p, taken, 2);
    RF_TRY(pass_input_on(p, 0));
    p->entry->out[taken].edge.node = p->entry->node;
    return RF_OK;
}

/* ---- Merge ---- */

/* A constant that is left out of a plan together with that input. */
static rf_status add_value_index(rf_pending_node *p, int32_t input, rf_edge *out)
{
    rf_tensor value = rf_tensor_view(RF_INT32, RF_SCALAR, &input);
    rf_node_spec spec = {
        .def = &rf_op_const,
        .after = { &p->given[input].edge.node, 1 },
        .attrs = RF_ATTRS(RF_ATTR_TENSOR("value", value), RF_ATTR_TYPE("dtype", value.dtype)),
    };
    return rf_pending_add_part(p, "input_index", spec, out);
}

static const rf_node *skip_identities(const rf_node *node)
{
    while (node->def == &rf_op_identity)
        node = node->in[0].node;
    return node;
}

static bool is_false_gate(const rf_node *node)
{
    return node->def == &rf_op_gate && !rf_attrs_int(node->attrs, RF_GATE_WHEN_ATTR, true);
}

/* tf.Assert hides its node in the false branch of a tf.cond, only to spare copying the data to
 * print. We have none, and without the guard a plan need not know the condition. */
static rf_status drop_assert_guard(rf_pending_node *p, rf_edge *values)
{
    const char *scope = strstr(p->from->name, "/AssertGuard/");
    const rf_node *end = values[0].node, *gate = skip_identities(end);
    const rf_node *guarded = end->after.count == 1 ? end->after.at[0] : NULL;
    if (!scope || strcmp(scope, "/AssertGuard/Merge") != 0 || !is_false_gate(gate) || !guarded ||
        guarded->def != &rf_op_assert)
        return RF_OK;
    rf_node_spec spec = { .def = guarded->def, .in = gate->in, .n_in = 1, .attrs = guarded->attrs };
    rf_edge assertion;
    RF_TRY(rf_pending_add_part(p, "Assert", spec, &assertion));
    p->spec.after.at[p->spec.after.count++] = assertion.node;
    p->spec.def = &rf_op_identity;
    p->spec.n_in = 1;
    values[0] = gate->in[0];
    return RF_OK;
}

rf_status rf_lower_merge(rf_pending_node *p)
{
    rf_edge *values = rf_pool_alloc(&p->pool, p->from->n_in, sizeof *values);
    rf_edge *indices = rf_pool_alloc(&p->pool, p->from->n_in, sizeof *indices);
    if (!values || !indices)
        return RF_ERR_MEMORY;
    size_t count = 0;
    for (size_t i = 0; i < p->from->n_in; i++) {
        if (p->given[i].is_handle || p->given[i].gate)
            return rf_error(RF_ERR_UNSUPPORTED, "it must join tensors, not variables");
        if (p->given[i].edge.node) {
            values[count] = p->given[i].edge;
            RF_TRY(add_value_index(p, (int32_t)i, &indices[count++]));
        }
    }
    const rf_op_def *def = count == 1 ? &rf_op_identity : &rf_op_merge;
    p->spec.def = def;
    p->spec.in = values;
    p->spec.n_in = count;
    if (count == 2)
        RF_TRY(drop_assert_guard(p, values));
    rf_node *node = NULL;
    if (p->spec.n_in == 2)
        RF_TRY(rf_merge_as_case(p, values, &node));
    if (!node)
        RF_TRY(rf_node_try_add(p->im->g, &p->spec, &node));
    RF_TRY(rf_pending_finish(p, node, 2));
    p->entry->out[0].edge.node = node;
    rf_node_spec spec = { .def = def, .in = indices, .n_in = count };
    return rf_pending_add_part(p, "value_index", spec, &p->entry->out[1].edge);
}

/* ---- Assert ---- */

static const char *constant_text(const rf_file_node *node)
{
    const RfPb__AttrValue *value = rf_file_node_attr(node, "value");
    bool is_tensor = value && value->value_case == RF_PB__ATTR_VALUE__VALUE_TENSOR;
    return is_tensor && value->tensor->n_string_val ? value->tensor->string_val[0] : NULL;
}

/* Of the data that TensorFlow would print, the message keeps the texts. */
rf_status rf_lower_assert(rf_pending_node *p)
{
    char message[RF_MESSAGE_SIZE / 2] = "";
    for (size_t i = 1; i < p->from->n_in; i++) {
        const char *text = constant_text(p->from->in[i].node);
        size_t used = strlen(message);
        bool needs_space = used && message[used - 1] != ' ';
        if (!text || text[0])
            snprintf(message + used, sizeof message - used, "%s%s", needs_space ? " " : "",
                     text ? text : "...");
    }
    p->spec.def = p->from->def;
    p->spec.in = &p->given[0].edge;
    p->spec.n_in = RF_MIN(p->from->n_in, 1);
    p->spec.attrs = RF_ATTRS(RF_ATTR_STRING("message", message));
    return rf_pending_add(p);
}
