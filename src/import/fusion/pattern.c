#include "import/fusion/pattern.h"

#include <string.h>

#include "ops/basic.h"

bool rf_node_is_plain(const rf_node *node)
{
    return !node->after.count && !rf_attrs_find(node->attrs, RF_GRADIENT_ATTR);
}

/* An Identity of a variable is a read at one moment. */
rf_edge rf_edge_source(rf_edge edge)
{
    while (RF_NODE_OP_IS(edge.node, "Identity", "EnsureShape") && rf_node_is_plain(edge.node) &&
           !rf_node_is(edge.node->in[0].node, RF_OP_VARIABLE))
        edge = edge.node->in[0];
    return edge;
}

bool rf_edges_are_same(rf_edge a, rf_edge b)
{
    a = rf_edge_source(a);
    b = rf_edge_source(b);
    return a.node == b.node && a.index == b.index;
}

bool rf_edge_is_number(rf_edge edge)
{
    const rf_tensor *tensor = rf_edge_tensor(edge);
    return tensor->data && tensor->shape.rank == 0 && rf_node_is_plain(edge.node);
}

double rf_edge_number(rf_edge edge)
{
    return rf_tensor_at(rf_edge_tensor(edge), 0);
}

bool rf_edge_is_along_rows(rf_edge vector, rf_edge x)
{
    rf_shape own = rf_edge_tensor(vector)->shape, all = rf_edge_tensor(x)->shape;
    return own.rank == 1 && own.dims[0] > 0 && all.rank >= 2 &&
           all.dims[all.rank - 1] == own.dims[0];
}

static bool has_op(const rf_node *node, const char *ops)
{
    rf_short_text word;
    snprintf(word.text, sizeof word.text, " %s ", node->def->name);
    return strstr(ops, word.text) && rf_node_is_plain(node);
}

static bool match_inputs(const rf_pattern *pattern, const rf_node *node, bool swapped,
                         rf_match *match)
{
    rf_match tried = *match;
    for (size_t i = 0; i < RF_LENGTH(pattern->in) && pattern->in[i]; i++)
        if (!rf_pattern_match(pattern->in[i], node->in[swapped ? 1 - i : i], &tried))
            return false;
    *match = tried;
    return true;
}

bool rf_pattern_match(const rf_pattern *pattern, rf_edge edge, rf_match *match)
{
    if (pattern->either[0])
        return rf_pattern_match(pattern->either[0], edge, match) ||
               rf_pattern_match(pattern->either[1], edge, match);
    rf_edge *bound = pattern->slot ? &match->at[pattern->slot] : NULL;
    const rf_node *node = rf_edge_source(edge).node;
    if ((bound && bound->node && !rf_edges_are_same(*bound, edge)) ||
        (pattern->ops && !has_op(node, pattern->ops)) || (pattern->test && !pattern->test(edge)))
        return false;
    if (!match_inputs(pattern, node, false, match) &&
        !(pattern->commutes && match_inputs(pattern, node, true, match)))
        return false;
    if (bound)
        *bound = edge;
    return true;
}
