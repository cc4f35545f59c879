/* Layer norm and RMS norm: as they are written by hand, and as tf.nn.batch_normalization() and
 * Keras rearrange them. */
#include <math.h>

#include "import/fusion/rules.h"
#include "rankflow/layers.h"
#include "rankflow/transformer.h"

enum {
    X = 1,
    EPSILON,
    SCALE,
    OFFSET,
    RMS_NORM
};

static bool is_row_mean(rf_edge edge)
{
    const rf_node *node = rf_edge_source(edge).node;
    const rf_tensor *axes = rf_edge_tensor(node->in[1]);
    int rank = rf_edge_tensor(node->in[0])->shape.rank;
    return axes->data && rf_tensor_count(axes) == 1 && rank > 0 &&
           (rf_tensor_int(axes, 0) + rank) % rank == rank - 1 &&
           rf_attrs_int(node->attrs, "keep_dims", false);
}

/* With the epsilon that a builder gives it. */
static bool is_built_norm(rf_edge edge)
{
    edge = rf_edge_source(edge);
    return edge.index == 0 && rf_attrs_find(edge.node->attrs, "epsilon");
}

static bool is_vector(rf_edge edge)
{
    return rf_edge_tensor(edge)->shape.rank == 1;
}

#define ROW_MEAN(of) RF_PATTERN(" Mean ", { of }, .test = is_row_mean)
#define SQUARE(of) RF_EITHER(RF_OP_OF("Square", of), RF_PRODUCT_OF(of, of))
#define ROOT(op, squares) RF_OP_OF(op, RF_SUM_OF(ROW_MEAN(squares), RF_NUMBER(EPSILON)))
#define NORMAL(of, squares)                              \
    RF_EITHER(RF_PRODUCT_OF(ROOT("Rsqrt", squares), of), \
              RF_OP_OF("RealDiv", of, ROOT("Sqrt", squares)))

rf_value rf_fuse_norm(rf_graph *g, rf_edge y)
{
    const rf_pattern *x = RF_ANY(X), *mean = ROW_MEAN(x), *centred = RF_OP_OF("Sub", x, mean);
    const rf_pattern *scale = RF_PATTERN(.slot = SCALE, .test = is_vector);
    const rf_pattern *offset = RF_PATTERN(.slot = OFFSET, .test = is_vector);
    /* The variance's derivative by the mean is zero, so tf.nn.moments() stops that gradient. */
    const rf_pattern *centre = RF_EITHER(mean, RF_OP_OF("StopGradient", mean));
    const rf_pattern *squares =
        RF_EITHER(SQUARE(centred), RF_OP_OF("SquaredDifference", x, centre));
    const rf_pattern *factor = RF_PRODUCT_OF(ROOT("Rsqrt", squares), scale);
    const rf_pattern *shift =
        RF_EITHER(RF_OP_OF("Sub", offset, RF_PRODUCT_OF(factor, mean)),
                  RF_SUM_OF(RF_PRODUCT_OF(factor, RF_OP_OF("Neg", mean)), offset));
    const rf_pattern *scaled = RF_PRODUCT_OF(NORMAL(centred, squares), scale);
    /* Before its offset is added, a layer norm has been taken for the RMS norm of x - mean. */
    const rf_pattern *fused =
        RF_PATTERN(" RfRmsNorm ", { centred, scale }, .slot = RMS_NORM, .test = is_built_norm);
    const rf_pattern *layer_norm = RF_EITHER(RF_SUM_OF(RF_EITHER(scaled, fused), offset),
                                             RF_SUM_OF(RF_PRODUCT_OF(factor, x), shift));

    rf_match m = { 0 };
    bool centers = rf_pattern_match(layer_norm, y, &m);
    if (!centers && !rf_pattern_match(RF_PRODUCT_OF(NORMAL(x, SQUARE(x)), scale), y, &m))
        return RF_NONE;
    double epsilon =
        m.at[RMS_NORM].node
            ? rf_attrs_find(rf_edge_source(m.at[RMS_NORM]).node->attrs, "epsilon")->as.real
            : rf_edge_number(m.at[EPSILON]);
    if (!(epsilon >= 0 && isfinite(epsilon)) || !rf_edge_is_along_rows(m.at[SCALE], m.at[X]) ||
        (centers && !rf_edge_is_along_rows(m.at[OFFSET], m.at[X])))
        return RF_NONE;
    rf_value input = rf_edge_value(g, m.at[X]), gamma = rf_edge_value(g, m.at[SCALE]);
    return centers ? rf_layer_norm(g, input, gamma, rf_edge_value(g, m.at[OFFSET]), epsilon)
                   : rf_rms_norm(g, input, gamma, epsilon);
}
