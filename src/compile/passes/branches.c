#include "compile/passes/branches.h"

#include "ops/basic.h"
#include "ops/control.h"

bool rf_branch_is_untaken(const rf_rewrite *rw, const rf_needs *n, const rf_node *old)
{
    size_t missing = 0;
    for (size_t i = 0; i < old->n_in; i++)
        missing += !rf_rewrite_edge(rw, old->in[i]).node;
    if (old->def == &rf_op_merge)
        return missing == old->n_in;
    for (size_t i = 0; i < old->after.count; i++)
        missing += n->marks[old->after.at[i]->id].is_untaken;
    if (missing || old->def != &rf_op_gate)
        return missing > 0;
    const rf_tensor *predicate = rf_edge_tensor(rf_rewrite_edge(rw, old->in[1]));
    return predicate->data && predicate->shape.rank == 0 &&
           rf_tensor_int(predicate, 0) != rf_attrs_int(old->attrs, RF_GATE_WHEN_ATTR, 0);
}

rf_status rf_branch_pass_on(const rf_node *old, rf_node_spec *spec)
{
    if (old->def != &rf_op_gate && old->def != &rf_op_merge)
        return RF_OK;
    const rf_tensor *predicate = old->def == &rf_op_gate ? rf_edge_tensor(spec->in[1]) : NULL;
    if (predicate && predicate->shape.rank != 0)
        return rf_node_error(rf_error(RF_ERR_SHAPE, "its predicate has shape %s, expected a scalar",
                                      rf_shape_text(predicate->shape).text),
                             old);
    if (predicate && !predicate->data)
        return rf_node_error(rf_error(RF_ERR_UNSUPPORTED,
                                      "its tf.cond must be decided before the run writes a "
                                      "variable or takes a batch, but it depends on \"%s\"",
                                      old->in[1].node->name),
                             old);
    while (!spec->in->node)
        spec->in++;
    spec->def = &rf_op_identity;
    spec->n_in = 1;
    spec->attrs = NULL;
    return RF_OK;
}
