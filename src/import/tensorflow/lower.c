/* How each kind of node in a file becomes nodes of ours. */
#include <string.h>

#include "graph/graphdef_attr.h"
#include "import/tensorflow/draft.h"
#include "ops/basic.h"
#include "ops/shape.h"

#define MOST_REPEATED_ELEMENTS 4096 /* of one value; a larger constant becomes a Fill */

static rf_status prepare(rf_draft *d)
{
    RF_TRY(rf_draft_read_attrs(d));
    return rf_draft_connect(d);
}

static rf_status lower_plainly(rf_draft *d)
{
    RF_TRY(prepare(d));
    return rf_draft_add(d);
}

/* ---- Constants and placeholders ---- */

/* A Fill takes no memory in the graph, and each server can make its own part of it. */
static rf_status lower_constant(rf_draft *d)
{
    const RfPb__AttrValue *value = rf_file_node_attr(d->from, "value");
    rf_tensor whole;
    size_t listed;
    if (!value || value->value_case != RF_PB__ATTR_VALUE__VALUE_TENSOR || d->from->n_in ||
        rf_graphdef_elements(&d->pool, value->tensor, &whole, &listed) != RF_OK || listed > 1 ||
        rf_tensor_count(&whole) <= MOST_REPEATED_ELEMENTS)
        return lower_plainly(d);

    static const double zero[2];
    rf_tensor dims = rf_tensor_view(RF_INT64, RF_SHAPE(whole.shape.rank), whole.shape.dims);
    rf_tensor element = rf_tensor_view(whole.dtype, RF_SCALAR, listed ? whole.data : zero);
    rf_edge in[2];
    RF_TRY(rf_draft_add_constant(d, "dims", dims, &in[0]));
    RF_TRY(rf_draft_add_constant(d, "value", element, &in[1]));
    d->spec.def = rf_op_def_find("Fill");
    d->spec.in = in;
    d->spec.n_in = RF_LENGTH(in);
    return rf_draft_add(d);
}

static rf_status lower_default(rf_draft *d)
{
    RF_TRY(prepare(d));
    if (d->im->request->keeps_defaults) {
        d->spec.def = &rf_op_identity;
        d->spec.attrs = NULL;
    }
    return rf_draft_add(d);
}

/* ---- Variables ---- */

static const char *text_attr(const rf_draft *d, const char *name)
{
    const RfPb__AttrValue *value = rf_file_node_attr(d->from, name);
    return value && value->value_case == RF_PB__ATTR_VALUE__VALUE_S ? value->s : "";
}

static rf_status check_same_variable(const rf_draft *d, const rf_node *first)
{
    const rf_attr *dtype = rf_attrs_find(d->attrs, "dtype");
    const rf_attr *shape = rf_attrs_find(d->attrs, "shape");
    if (dtype && dtype->kind == RF_KIND_TYPE && dtype->as.dtype == first->out[0].dtype && shape &&
        shape->kind == RF_KIND_SHAPE && rf_shape_merge(shape->as.shape, first->out[0].shape, NULL))
        return RF_OK;
    return rf_error(RF_ERR_TYPE, "it has the shared_name of \"%s\", but another dtype or shape",
                    first->name);
}

/* Nodes with the same container and shared name are one variable. */
static rf_status lower_variable(rf_draft *d)
{
    bool is_handle = d->from->translation->is_resource;
    const char *shared_name = text_attr(d, "shared_name");
    const char *key = rf_pool_format(&d->im->pool, "%d %s:%s", is_handle, text_attr(d, "container"),
                                     shared_name[0] ? shared_name : d->from->name);
    RF_TRY(key ? rf_draft_check_arity(d, 0) : RF_ERR_MEMORY);
    RF_TRY(prepare(d));
    rf_node *variable = rf_map_get(&d->im->shared_variables, key);
    d->entry->is_second_name = variable != NULL;
    RF_TRY(variable ? check_same_variable(d, variable)
                    : rf_node_try_add(d->im->g, &d->spec, &variable));
    RF_TRY(rf_draft_finish(d, variable, 1));
    d->entry->out[0] = (rf_import_tensor){ { variable, 0 }, variable, is_handle, NULL };
    return rf_map_put(&d->im->shared_variables, key, variable);
}

static rf_status lower_identity(rf_draft *d)
{
    RF_TRY(rf_draft_check_arity(d, 1));
    if (d->given[0].is_handle)
        return rf_draft_pass_variable_on(d, 0, 1);
    RF_TRY(lower_plainly(d));
    if (d->given[0].variable == d->given[0].edge.node && !d->im->file->graph->in_build_order)
        d->entry->reads = RF_READS_ALIAS;
    return RF_OK;
}

static rf_status lower_read(rf_draft *d)
{
    RF_TRY(lower_plainly(d));
    d->entry->reads = RF_READS_VALUE;
    return RF_OK;
}

static rf_status lower_gather(rf_draft *d)
{
    RF_TRY(rf_draft_check_arity(d, 2));
    RF_TRY(prepare(d));
    int64_t axis = rf_attrs_int(d->attrs, "batch_dims", 0);
    RF_TRY(rf_draft_add_constant(d, "axis", rf_tensor_view(RF_INT64, RF_SCALAR, &axis),
                                 &d->in[d->spec.n_in++]));
    return rf_draft_add(d);
}

static rf_status reshape_input(rf_draft *d, size_t input, const char *suffix, rf_shape shape)
{
    rf_edge in[2] = { d->in[input] };
    RF_TRY(rf_draft_add_constant(
        d, "shape", rf_tensor_view(RF_INT64, RF_SHAPE(shape.rank), shape.dims), &in[1]));
    rf_node_spec spec = { .def = rf_op_def_find("Reshape"), .in = in, .n_in = RF_LENGTH(in) };
    return rf_draft_add_part(d, suffix, spec, &d->in[input]);
}

/* Our scatters take a vector of indices, which the compiler can deal out to the shards. */
static rf_status lower_scatter(rf_draft *d)
{
    RF_TRY(prepare(d));
    if (!rf_op_def_takes_ids(d->spec.def) || d->spec.n_in != 3 ||
        rf_edge_tensor(d->in[1])->shape.rank == 1)
        return rf_draft_add(d);
    rf_shape table = rf_edge_tensor(d->in[0])->shape, updates = rf_edge_tensor(d->in[2])->shape;
    rf_shape expected;
    RF_TRY(rf_shape_splice(table, 0, RF_MIN(table.rank, 1), rf_edge_tensor(d->in[1])->shape,
                           &expected));
    if (updates.rank != 0 && !rf_shape_merge(updates, expected, NULL))
        return rf_error(RF_ERR_SHAPE, "updates has shape %s, expected %s or a scalar",
                        rf_shape_text(updates).text, rf_shape_text(expected).text);
    RF_TRY(reshape_input(d, 1, "indices", RF_SHAPE(RF_UNKNOWN)));
    if (updates.rank != 0)
        RF_TRY(reshape_input(d, 2, "updates", rf_shape_with_rows(table, RF_UNKNOWN)));
    return rf_draft_add(d);
}

/* ---- Any node ---- */

static rf_status lower(rf_draft *d)
{
    static rf_status (*const lowerings[])(rf_draft *) = {
        [RF_LOWER_PLAINLY] = lower_plainly,   [RF_LOWER_CONSTANT] = lower_constant,
        [RF_LOWER_DEFAULT] = lower_default,   [RF_LOWER_VARIABLE] = lower_variable,
        [RF_LOWER_IDENTITY] = lower_identity, [RF_LOWER_READ] = lower_read,
        [RF_LOWER_GATHER] = lower_gather,     [RF_LOWER_SCATTER] = lower_scatter,
        [RF_LOWER_SWITCH] = rf_lower_switch,  [RF_LOWER_MERGE] = rf_lower_merge,
        [RF_LOWER_ASSERT] = rf_lower_assert,
    };
    RF_TRY(rf_draft_find_inputs(d));
    if (d->entry->state != RF_IMPORT_UNTAKEN && !d->from->def)
        return RF_ERR_UNSUPPORTED;
    if (d->entry->state != RF_IMPORT_WANTED)
        return RF_OK;
    d->spec.name = rf_pool_format(&d->pool, "%s%s", d->im->g->scope.names, d->from->name);
    rf_importer_place(d->im, d->from, &d->spec);
    return d->spec.name ? lowerings[d->from->translation->lowering](d) : RF_ERR_MEMORY;
}

rf_status rf_importer_lower(rf_importer *im, const rf_file_node *node)
{
    rf_draft draft = { .im = im, .from = node, .entry = &im->of[node->id] };
    rf_status status = lower(&draft);
    rf_pool_release(&draft.pool);
    return status;
}
