#include "import/fusion/fusion.h"

#include "import/fusion/rules.h"
#include "ops/nn/dense.h"
#include "ops/shape.h"

/* A batch of products with one matrix is one product, and so is the matrix's gradient. */
static rf_value fuse_projection(rf_graph *g, rf_edge y)
{
    const rf_node *node = y.node;
    if (!RF_NODE_OP_IS(node, "BatchMatMulV2") || rf_attrs_int(node->attrs, "adj_x", false))
        return RF_NONE;
    rf_shape x = rf_edge_tensor(node->in[0])->shape, kernel = rf_edge_tensor(node->in[1])->shape;
    if (x.rank <= 2 || rf_shape_count(rf_shape_with_rows(x, 1)) <= 0 || kernel.rank != 2 ||
        rf_shape_count(kernel) <= 0)
        return RF_NONE;
    return rf_project(g, rf_edge_value(g, node->in[0]), rf_edge_value(g, node->in[1]),
                      rf_attrs_int(node->attrs, "adj_y", false), RF_NONE);
}

/* A bias goes right after its product, where a plan joins the two. */
static rf_value fuse_bias(rf_graph *g, rf_edge y)
{
    enum {
        PRODUCT = 1,
        SHAPE,
        RESHAPED,
        BIAS
    };
    const rf_pattern *reshaped = RF_PATTERN(
        " Reshape ", { RF_PATTERN(" MatMul ", .slot = PRODUCT), RF_ANY(SHAPE) }, .slot = RESHAPED);
    rf_match m = { 0 };
    if (!rf_pattern_match(RF_SUM_OF(reshaped, RF_ANY(BIAS)), y, &m) ||
        !rf_edge_is_along_rows(m.at[BIAS], m.at[PRODUCT]) ||
        !rf_edge_is_along_rows(m.at[BIAS], m.at[RESHAPED]))
        return RF_NONE;
    rf_value sum = rf_bias_add(g, rf_edge_value(g, m.at[PRODUCT]), rf_edge_value(g, m.at[BIAS]));
    return rf_reshape_to(g, sum, rf_edge_value(g, m.at[SHAPE]));
}

rf_value rf_fused_form(rf_graph *g, rf_value y)
{
    static rf_fusion_rule *const rules[] = { rf_fuse_activation, rf_fuse_norm,    rf_fuse_attention,
                                             rf_fuse_transposes, fuse_projection, fuse_bias };
    rf_edge edge;
    if (rf_value_dtype(y) != RF_FLOAT32 || rf_value_edge(y, false, &edge) != RF_OK ||
        !rf_node_is_plain(edge.node) || rf_edge_source(edge).node != edge.node)
        return y;
    for (size_t i = 0; i < RF_LENGTH(rules); i++) {
        rf_value fused = rules[i](g, edge);
        if (rf_value_is_valid(fused))
            return rf_ensure_shape(g, fused, rf_value_shape(y));
    }
    return y;
}
