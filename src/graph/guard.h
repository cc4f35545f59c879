/* Nodes that stand outside a conditional, but take effect only if a branch of it is taken. */
#ifndef RF_GRAPH_GUARD_H
#define RF_GRAPH_GUARD_H

#include "graph/graph.h"

/* A write may take one input more than its op has: a bool scalar, its guard. It then happens only
 * if that is true. */
bool rf_op_def_is_guarded(const rf_op_def *def, size_t n_in);

/* How many inputs its shape rule and its kernel see: all but a guard. */
static inline size_t rf_node_n_operands(const rf_node *node)
{
    return node->n_in - rf_op_def_is_guarded(node->def, node->n_in);
}

#endif
