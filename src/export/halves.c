#include "export/halves.h"

#include "rankflow/ops.h"

rf_status rf_copy_in_float32(rf_copy *copy, const rf_node *old, rf_value *in)
{
    rf_graph *g = copy->to;
    rf_attr *types = rf_pool_alloc(&copy->pool, old->n_in + 1, sizeof *types);
    if (!types)
        return RF_ERR_MEMORY;
    size_t widened = 0;
    for (size_t i = 0; i < old->n_in; i++) {
        const char *type = rf_op_def_input(old->def, old->n_in, i)->type;
        if (!type || !rf_dtype_in(rf_value_dtype(in[i]), RF_HALVES))
            continue;
        types[widened++] = (rf_attr)RF_ATTR_TYPE(type, RF_FLOAT32);
        RF_WITH (rf_scope_name(g, old->name))
            in[i] = rf_cast(g, in[i], RF_FLOAT32);
    }
    RF_TRY(rf_copy_node(copy, old, in, old->n_in, types));
    for (size_t i = 0; widened && i < old->n_out; i++)
        RF_WITH (rf_scope_name(g, old->name))
            rf_copy_set(copy, old, (int)i,
                        rf_cast(g, copy->outputs[old->id][i], old->out[i].dtype));
    return RF_OK;
}
