/* Tensors whose length, the first dimension, depends on data.
 *
 * A graph shows such a length as unknown. A plan needs memory for it, so there the shape has its
 * upper bound, and the node records that it varies. Each op's own shape rule finds all of this: run
 * on unknown lengths it tells which outputs vary, on the bounds it gives their bounds, and in a
 * step it gives their lengths. */
#include <inttypes.h>

#include "graph/guard.h"

static bool takes_any_length(const rf_op_def *def)
{
    return def->flags & RF_OP_ANY_LENGTH || rf_op_def_takes_ids(def) ||
           (def->flags & (RF_OP_ELEMENTWISE | RF_OP_SHAPE_ONLY) && !rf_op_def_has_effect(def));
}

static const rf_edge *first_varying_input(const rf_node *node)
{
    for (size_t i = 0; i < node->n_in; i++)
        if (rf_edge_varies(node->in[i]))
            return &node->in[i];
    return NULL;
}

static bool lacks_only_length(rf_shape shape)
{
    return shape.rank > 0 && shape.dims[0] == RF_UNKNOWN &&
           rf_shape_is_known(rf_shape_with_rows(shape, 1));
}

static rf_status infer(const rf_node *node, const rf_tensor *in, rf_tensor *out)
{
    const rf_op_def *def = node->def;
    rf_infer_args args = { def, node->parsed, in, rf_node_n_operands(node), out, node->n_out };
    return def->infer ? def->infer(&args) : RF_OK;
}

static rf_status bound_output(rf_node *node, size_t index, const rf_tensor *in, rf_shape open)
{
    rf_tensor *out = &node->out[index];
    if (rf_shape_is_known(open))
        return RF_OK;
    if (lacks_only_length(out->shape) && node->def->most_rows)
        out->shape.dims[0] = node->def->most_rows(node->parsed, in);
    if (!lacks_only_length(open) || !rf_shape_is_known(out->shape))
        return rf_error(RF_ERR_UNSUPPORTED,
                        "output %zu has the shape %s, but only a first dimension may depend on "
                        "values computed in the run",
                        index, rf_shape_text(open).text);
    RF_TRY(rf_shape_check(out->shape));
    if (!node->n_in && !rf_tensor_row_bytes(out)) /* a Recv finds the length from the bytes */
        return rf_error(RF_ERR_UNSUPPORTED, "output %zu has a varying number of empty rows", index);
    node->varies[index] = true;
    return RF_OK;
}

rf_status rf_node_bound_outputs(rf_graph *g, rf_node *node, const rf_tensor *in)
{
    const rf_edge *varying = first_varying_input(node);
    if (!varying && !rf_attrs_int(node->attrs, RF_BOUNDED_ATTR, 0))
        return RF_OK;
    if (varying && !takes_any_length(node->def))
        return rf_error(RF_ERR_UNSUPPORTED,
                        "it cannot take \"%s\", whose length is known only in the run",
                        rf_edge_name(*varying));

    rf_tensor *open = rf_pool_alloc(&g->pool, node->n_in + node->n_out, sizeof *open);
    node->varies = rf_pool_alloc(&g->pool, node->n_out, sizeof *node->varies);
    if (!open || !node->varies)
        return RF_ERR_MEMORY;
    for (size_t i = 0; i < node->n_in; i++) {
        open[i] = in[i];
        if (rf_edge_varies(node->in[i]))
            open[i].shape.dims[0] = RF_UNKNOWN;
    }
    RF_TRY(infer(node, open, open + node->n_in));
    bool any_varies = varying;
    for (size_t i = 0; i < node->n_out; i++) {
        RF_TRY(bound_output(node, i, in, open[node->n_in + i].shape));
        any_varies |= node->varies[i];
    }
    if (!any_varies)
        node->varies = NULL;
    return RF_OK;
}

rf_status rf_node_fit_outputs(const rf_node *node, const rf_tensor *in, rf_tensor *spare,
                              rf_tensor *out)
{
    RF_TRY(infer(node, in, spare));
    for (size_t i = 0; i < node->n_out; i++) {
        if (!node->varies[i])
            continue;
        int64_t rows = spare[i].shape.dims[0], most = node->out[i].shape.dims[0];
        if (rows > most)
            return rf_error(RF_ERR_SHAPE,
                            "output %zu would have %" PRId64 " rows, but at most %" PRId64
                            " were planned for",
                            i, rows, most);
        out[i].shape.dims[0] = rows == RF_UNKNOWN ? most : rows;
    }
    return RF_OK;
}
