#include "graph/widen.h"

/* A shape rule reads the value of a CONST input, and would do so before it is widened. */
bool rf_input_is_widened(const rf_op_def *def, const rf_input_def *input, rf_dtype dtype)
{
    return rf_dtype_in(dtype, RF_HALVES & ~input->allowed) &&
           rf_dtype_in(RF_FLOAT32, input->allowed) && !(input->flags & RF_INPUT_CONST) &&
           !rf_op_def_writes(def);
}

bool rf_node_widens_input(const rf_node *node, size_t index)
{
    rf_dtype dtype = rf_edge_tensor(node->in[index])->dtype;
    return rf_dtype_in(dtype, RF_HALVES) &&
           rf_input_is_widened(node->def, rf_op_def_input(node->def, node->n_in, index), dtype);
}

bool rf_node_widens(const rf_node *node)
{
    for (size_t i = 0; i < node->n_in; i++)
        if (rf_node_widens_input(node, i))
            return true;
    return false;
}
