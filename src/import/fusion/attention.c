/* Attention on [batch, heads, length, depth], with no mask or a constant causal one. Our op has the
 * heads after the length, as they were before the graph's own transpositions, so those cancel. */
#include <math.h>

#include "import/fusion/rules.h"
#include "rankflow/transformer.h"

#define HIDING (-1e9) /* a score this low has no weight */
#define SWAP_HEADS RF_INTS(0, 2, 1, 3)

enum {
    PRODUCT = 1,
    FACTOR,
    DIVISOR,
    MASK,
    FILL
};

static bool is_constant(rf_edge edge)
{
    return rf_edge_tensor(edge)->data && rf_node_is_plain(edge.node);
}

/* rf_transpose() of a tensor with as many axes, joined with a transposition that made it. */
static rf_value transpose(rf_graph *g, rf_edge x, rf_ints order)
{
    rf_match m = { 0 };
    if (rf_pattern_match(
            RF_OP_OF("Transpose", RF_ANY(1), RF_PATTERN(.slot = 2, .test = is_constant)), x, &m)) {
        x = m.at[1];
        for (int i = 0; i < order.count; i++)
            order.at[i] =
                (rf_tensor_int(rf_edge_tensor(m.at[2]), (size_t)order.at[i]) + order.count) %
                order.count;
    }
    bool moves = false;
    for (int i = 0; i < order.count; i++)
        moves |= order.at[i] != i;
    return moves ? rf_transpose(g, rf_edge_value(g, x), order) : rf_edge_value(g, x);
}

rf_value rf_fuse_transposes(rf_graph *g, rf_edge y)
{
    if (!rf_pattern_match(
            RF_OP_OF("Transpose", RF_OP_OF("Transpose", NULL), RF_PATTERN(.test = is_constant)), y,
            &(rf_match){ 0 }))
        return RF_NONE;
    const rf_tensor *given = rf_edge_tensor(y.node->in[1]);
    rf_ints order = { .count = (int)rf_tensor_count(given) };
    for (int i = 0; i < order.count; i++)
        order.at[i] = (rf_tensor_int(given, (size_t)i) + order.count) % order.count;
    return transpose(g, y.node->in[0], order);
}

/* One matrix for all heads, which is added to the scores, or with a fill selects among them. */
static bool is_causal(const rf_match *m, int64_t queries, int64_t keys)
{
    const rf_tensor *mask = rf_edge_tensor(m->at[MASK]);
    int rank = mask->shape.rank;
    bool selects = m->at[FILL].node;
    if (rank < 2 || rank > 4 || mask->shape.dims[rank - 2] != queries ||
        mask->shape.dims[rank - 1] != keys || (int64_t)rf_tensor_count(mask) != queries * keys ||
        (selects && !(rf_edge_number(m->at[FILL]) <= HIDING)))
        return false;
    for (int64_t i = 0; i < queries * keys; i++) {
        double value = rf_tensor_at(mask, i);
        bool sees = i % keys <= i / keys;
        if (!(selects ? value == sees : sees ? value == 0 : value <= HIDING))
            return false;
    }
    return true;
}

static bool adjoins(const rf_node *product, const char *which)
{
    return rf_attrs_int(product->attrs, which, false);
}

/* Nothing may broadcast. */
static bool have_same_heads(rf_edge a, rf_edge b)
{
    rf_shape x = rf_edge_tensor(a)->shape, y = rf_edge_tensor(b)->shape;
    return x.rank == 4 && y.rank == 4 && x.dims[0] == y.dims[0] && x.dims[1] == y.dims[1] &&
           x.dims[1] != RF_UNKNOWN;
}

#define BATCHED " BatchMatMul BatchMatMulV2 "

rf_value rf_fuse_attention(rf_graph *g, rf_edge y)
{
    const rf_pattern *product = RF_PATTERN(BATCHED, .slot = PRODUCT);
    const rf_pattern *scores =
        RF_EITHER(product, RF_EITHER(RF_PRODUCT_OF(product, RF_NUMBER(FACTOR)),
                                     RF_OP_OF("RealDiv", product, RF_NUMBER(DIVISOR))));
    const rf_pattern *mask = RF_PATTERN(.slot = MASK, .test = is_constant);
    const rf_pattern *masked =
        RF_EITHER(RF_SUM_OF(scores, mask), RF_OP_OF("SelectV2", mask, scores, RF_NUMBER(FILL)));
    rf_match m = { 0 };
    if (!rf_pattern_match(
            RF_PATTERN(BATCHED, .in = { RF_OP_OF("Softmax", RF_EITHER(scores, masked)) }), y, &m))
        return RF_NONE;

    const rf_node *first = rf_edge_source(m.at[PRODUCT]).node;
    rf_edge q = first->in[0], k = first->in[1], v = y.node->in[1];
    const int64_t *sizes = rf_edge_tensor(m.at[PRODUCT])->shape.dims;
    double scale = m.at[FACTOR].node ? rf_edge_number(m.at[FACTOR]) : 1;
    scale /= m.at[DIVISOR].node ? rf_edge_number(m.at[DIVISOR]) : 1;
    if (adjoins(first, "adj_x") || adjoins(y.node, "adj_x") || adjoins(y.node, "adj_y") ||
        !have_same_heads(q, k) || !have_same_heads(q, v) || !isnormal((float)scale) ||
        (m.at[MASK].node && !is_causal(&m, sizes[2], sizes[3])))
        return RF_NONE;
    rf_value queries = transpose(g, q, SWAP_HEADS);
    rf_value keys = transpose(g, k, adjoins(first, "adj_y") ? SWAP_HEADS : RF_INTS(0, 3, 1, 2));
    rf_value fused =
        rf_attention(g, queries, keys, transpose(g, v, SWAP_HEADS),
                     RF_OPTIONS(rf_attention_options, .scale = scale, .causal = m.at[MASK].node));
    return rf_transpose(g, fused, SWAP_HEADS);
}
