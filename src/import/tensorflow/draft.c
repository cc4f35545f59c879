#include "import/tensorflow/draft.h"

#include <string.h>

#include "graph/graphdef_attr.h"
#include "ops/basic.h"

#define SCALAR_SHAPES_SINCE 22 /* before this producer, a placeholder's [] meant any shape */

/* ---- Inputs ---- */

rf_status rf_draft_check_arity(const rf_draft *d, size_t expected)
{
    if (d->from->n_in != expected)
        return rf_error(RF_ERR_ARGUMENT, "%zu inputs given, expected %zu", d->from->n_in, expected);
    return RF_OK;
}

/* Leaves the tensor without a node if its maker was not added. */
static rf_status find_tensor(const rf_draft *d, rf_file_edge edge, rf_import_tensor *out)
{
    const rf_import_entry *maker = &d->im->of[edge.node->id];
    rf_edge given = rf_importer_replacement(d->im, edge);
    *out = (rf_import_tensor){ 0 };
    if (given.node) {
        out->edge = given;
        out->variable = rf_node_is(given.node, RF_OP_VARIABLE) ? given.node : NULL;
    } else if (maker->state == RF_IMPORT_ADDED && edge.index == RF_WHOLE_NODE) {
        out->edge.node = maker->node;
    } else if (maker->state == RF_IMPORT_ADDED) {
        if (edge.index >= (int)maker->n_out)
            return rf_error(RF_ERR_FORMAT,
                            "its input \"%s:%d\" is missing: that %s has %zu output%s",
                            edge.node->name, edge.index, edge.node->op, maker->n_out,
                            maker->n_out == 1 ? "" : "s");
        *out = maker->out[edge.index];
    }
    return RF_OK;
}

rf_status rf_draft_find_inputs(rf_draft *d)
{
    const rf_file_node *from = d->from, *cause = NULL;
    rf_node_list *after = &d->spec.after;
    d->given = rf_pool_alloc(&d->pool, from->n_edges + 1, sizeof *d->given);
    after->at = rf_pool_alloc(&d->pool, 2 * from->n_edges, sizeof(rf_node *)); /* a gate too */
    if (!d->given || !after->at)
        return RF_ERR_MEMORY;

    size_t untaken = 0;
    bool is_merge = from->translation->lowering == RF_LOWER_MERGE;
    for (size_t i = 0; i < from->n_edges; i++) {
        const rf_import_entry *maker = &d->im->of[from->in[i].node->id];
        if (!rf_file_node_takes(from, i))
            continue;
        RF_TRY(find_tensor(d, from->in[i], &d->given[i]));
        if (d->given[i].gate)
            after->at[after->count++] = d->given[i].gate;
        rf_node *node = d->given[i].edge.node;
        if (node && i >= from->n_in)
            after->at[after->count++] = node;
        else if (!node && maker->state == RF_IMPORT_WANTED)
            return rf_error(RF_ERR_UNSUPPORTED, "while loops are not supported");
        else if (!node && maker->state == RF_IMPORT_FAILED)
            cause = maker->cause;
        else if (!node)
            untaken += i < from->n_in || !is_merge;
    }
    if (untaken && (!is_merge || untaken == from->n_in)) {
        d->entry->state = RF_IMPORT_UNTAKEN;
    } else if (cause) {
        d->entry->state = RF_IMPORT_FAILED;
        d->entry->cause = cause;
    }
    return RF_OK;
}

/* Whether a reader of the input, added now, may as well take the variable that it is a read of.
 * That saves a copy, and lets the compiler see a lookup or a variable's shards for what they are.
 */
static bool can_bypass(const rf_draft *d, size_t input)
{
    rf_file_edge edge = d->from->in[input];
    const rf_import_entry *read = &d->im->of[edge.node->id];
    if (read->reads == RF_READS_NOTHING || read->is_replaced || read->node->after.count)
        return false;
    const rf_node *write = rf_map_get(&d->im->last_writes, read->node->in[0].node->name);
    return read->reads == RF_READS_ALIAS || !write || write->id < read->node->id;
}

static bool takes_variable(const rf_draft *d, size_t input)
{
    const rf_op_def *def = d->from->def;
    return (input == 0 && (d->from->translation->is_resource || def->flags & RF_OP_PROBES)) ||
           (input < RF_OP_MAX_INPUTS && def->inputs[input].flags & RF_INPUT_REF);
}

static rf_status connect_input(rf_draft *d, size_t input)
{
    const rf_import_tensor *given = &d->given[input];
    const char *name = d->from->message->input[input];
    d->in[input] = given->edge;
    if (takes_variable(d, input)) {
        if (!given->variable && d->im->of[d->from->in[input].node->id].is_replaced)
            return rf_error(RF_ERR_ARGUMENT,
                            "\"%s\" is fed, so it cannot serve as a variable; to set one, feed its "
                            "initial value",
                            name);
        if (!given->variable)
            return rf_error(RF_ERR_ARGUMENT, "\"%s\" is not a variable", name);
        d->in[input] = (rf_edge){ given->variable, 0 };
        /* What has passed the ref or the handle on comes first. */
        rf_node *maker = d->im->of[d->from->in[input].node->id].node;
        if (maker && maker != given->variable)
            d->spec.after.at[d->spec.after.count++] = maker;
        if (input == 0 && d->from->translation->is_resource)
            d->spec.colocate =
                given->variable->colocate ? given->variable->colocate : given->variable;
    } else if (given->is_handle) {
        return rf_error(RF_ERR_UNSUPPORTED, "it cannot take the resource \"%s\"", name);
    } else if (can_bypass(d, input)) {
        given->edge.node->is_bypassed = true;
        d->in[input] = given->edge.node->in[0];
    }
    return RF_OK;
}

rf_status rf_draft_connect(rf_draft *d)
{
    d->spec.def = d->from->def;
    d->spec.in = d->in = rf_pool_alloc(&d->pool, d->from->n_in + 1, sizeof *d->in);
    d->spec.n_in = d->from->n_in;
    if (!d->in)
        return RF_ERR_MEMORY;
    for (size_t i = 0; i < d->from->n_in; i++)
        RF_TRY(connect_input(d, i));
    return RF_OK;
}

/* ---- Attributes ---- */

/* Names that start with "_" are notes of TensorFlow's tools, or of our own passes. */
static bool is_dropped(const rf_draft *d, const char *name)
{
    const rf_translation *how = d->from->translation;
    for (size_t i = 0; i < RF_LENGTH(how->dropped) && how->dropped[i]; i++)
        if (strcmp(name, how->dropped[i]) == 0)
            return true;
    if (strcmp(name, RF_ONCE_ATTR) == 0)
        return !rf_op_def_writes(d->from->def);
    if (strcmp(name, RF_TABLE_ATTR) == 0)
        return !rf_file_node_is_variable(d->from);
    return name[0] == '_';
}

static bool is_ignored(const rf_op_def *def, const char *name)
{
    const rf_attr_def *row = rf_op_def_attr(def, name);
    return row && row->use == RF_USE_IGNORED;
}

static rf_status check_attr(const rf_draft *d, rf_attr *attr)
{
    const rf_op_def *def = d->from->def;
    if (attr->name[0] != '_' && !rf_op_def_knows_attr(def, attr->name))
        return rf_error(RF_ERR_UNSUPPORTED, "attribute %s, which is %s, is not implemented",
                        attr->name, rf_attr_text(attr).text);
    size_t length;
    if (strcmp(attr->name, "N") == 0 &&
        rf_op_def_check_arity(def, d->from->n_in, &length) == RF_OK &&
        (attr->kind != RF_KIND_INT || attr->as.integer != (int64_t)length))
        return rf_error(RF_ERR_ARGUMENT, "attribute N is %s, but it has a list of %zu inputs",
                        rf_attr_text(attr).text, length);

    const RfPb__Versions *versions = d->im->file->graph->versions;
    if (def == &rf_op_placeholder && attr->kind == RF_KIND_SHAPE && !attr->as.shape.rank &&
        (!versions || versions->producer < SCALAR_SHAPES_SINCE))
        attr->as.shape = RF_ANY_SHAPE;
    return RF_OK;
}

rf_status rf_draft_read_attrs(rf_draft *d)
{
    const RfPb__NodeDef *message = d->from->message;
    const char *dtype = d->from->translation->dtype;
    d->spec.attrs = d->attrs = rf_pool_alloc(&d->pool, message->n_attr + 1, sizeof *d->attrs);
    if (!d->attrs)
        return RF_ERR_MEMORY;
    rf_attr *next = d->attrs;
    for (size_t i = message->n_attr; i-- > 0;) { /* in a map, the last of a key counts */
        const RfPb__AttrEntry *entry = message->attr[i];
        if (is_dropped(d, entry->key))
            continue;
        rf_attr attr;
        rf_status status = rf_graphdef_attr(&d->pool, entry, &d->im->allowance, &attr);
        if (status == RF_ERR_UNSUPPORTED && is_ignored(d->from->def, entry->key))
            continue;
        RF_TRY(status);
        if (dtype && strcmp(attr.name, "dtype") == 0)
            attr.name = dtype;
        RF_TRY(check_attr(d, &attr));
        *next++ = attr;
    }
    return RF_OK;
}

/* ---- Adding ---- */

rf_status rf_draft_finish(rf_draft *d, rf_node *node, size_t n_out)
{
    rf_import_entry *e = d->entry;
    e->state = RF_IMPORT_ADDED;
    e->node = node;
    e->n_out = n_out;
    e->out = rf_pool_alloc(&d->im->pool, n_out, sizeof *e->out);
    return e->out ? RF_OK : RF_ERR_MEMORY;
}

rf_status rf_draft_add(rf_draft *d)
{
    rf_node *node;
    RF_TRY(rf_node_try_add(d->im->g, &d->spec, &node));
    bool writes = rf_op_def_writes(node->def), is_resource = d->from->translation->is_resource;
    RF_TRY(rf_draft_finish(d, node, writes && is_resource ? 0 : node->n_out));
    for (size_t i = 0; i < d->entry->n_out; i++)
        d->entry->out[i].edge = (rf_edge){ node, (int)i };
    if (writes && d->entry->n_out)
        d->entry->out[0].variable = node->in[0].node;
    for (size_t i = 0; writes && i < node->n_in; i++)
        if (rf_node_input_flags(node, i) & RF_INPUT_REF)
            RF_TRY(rf_map_put(&d->im->last_writes, node->in[i].node->name, node));
    return RF_OK;
}

rf_status rf_draft_pass_variable_on(rf_draft *d, size_t output, size_t n_out)
{
    rf_node *maker = d->im->of[d->from->in[0].node->id].node, *node;
    if (maker && maker != d->given[0].variable)
        d->spec.after.at[d->spec.after.count++] = maker;
    d->spec.def = &rf_op_no_op;
    RF_TRY(rf_node_try_add(d->im->g, &d->spec, &node));
    RF_TRY(rf_draft_finish(d, node, n_out));
    d->entry->out[output] = d->given[0];
    return RF_OK;
}

rf_status rf_draft_add_part(rf_draft *d, const char *suffix, rf_node_spec spec, rf_edge *out)
{
    const char *name = rf_pool_format(&d->pool, "%s/%s", d->from->name, suffix);
    for (int n = 1; name && rf_map_get(&d->im->file->by_name, name); n++)
        name = rf_pool_format(&d->pool, "%s/%s_%d", d->from->name, suffix, n);
    spec.name = name ? rf_pool_format(&d->pool, "%s%s", d->im->g->scope.names, name) : NULL;
    if (!spec.name)
        return RF_ERR_MEMORY;
    spec.device = spec.n_in ? spec.in[0].node->device : d->spec.device;
    spec.colocate = spec.n_in ? spec.in[0].node->colocate : d->spec.colocate;
    out->index = 0;
    return rf_node_try_add(d->im->g, &spec, &out->node);
}

rf_status rf_draft_add_constant(rf_draft *d, const char *suffix, rf_tensor value, rf_edge *out)
{
    rf_node_spec spec = {
        .def = &rf_op_const,
        .attrs = RF_ATTRS(RF_ATTR_TENSOR("value", value), RF_ATTR_TYPE("dtype", value.dtype)),
    };
    return rf_draft_add_part(d, suffix, spec, out);
}
