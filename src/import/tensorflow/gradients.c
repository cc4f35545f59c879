/* RfGradients(y, x...): a file's way to ask for our gradients, where TensorFlow's own cannot run.
 * Output i is the derivative of the sum of y with respect to x[i], a tensor or a variable. */
#include "import/tensorflow/pending_node.h"
#include "rankflow/training.h"

static rf_status add_gradients(rf_graph *g, const rf_value *in, size_t count, rf_value *out)
{
    RF_TRY(rf_gradients(g, in[0], in + 1, count, out));
    for (size_t i = 0; i < count; i++)
        if (!rf_value_is_valid(out[i]))
            out[i] = rf_zeros_like(g, in[1 + i]);
    return rf_graph_status(g);
}

rf_status rf_lower_gradients(rf_pending_node *p)
{
    if (p->from->n_in < 2)
        return rf_pending_check_arity(p, 2);
    rf_graph *g = p->im->g;
    size_t count = p->from->n_in - 1;
    rf_value *in = rf_pool_alloc(&p->pool, count + 1, sizeof *in);
    rf_value *out = rf_pool_alloc(&p->pool, count, sizeof *out);
    p->spec.in = p->in = rf_pool_alloc(&p->pool, count, sizeof *p->in);
    if (!in || !out || !p->in)
        return RF_ERR_MEMORY;
    for (size_t i = 0; i <= count; i++) {
        if (!p->given[i].edge.node || (p->given[i].is_handle && !p->given[i].variable))
            return rf_error(RF_ERR_ARGUMENT, "input %zu has no value", i);
        in[i] = rf_edge_value(g, p->given[i].edge);
    }
    rf_status status = add_gradients(g, in, count, out);
    rf_graph_clear_status(g); /* the failure is this node's, not the graph's */
    RF_TRY(status);

    /* Each result stays a tensor of its own, so that its update need not wait for the others. */
    for (size_t i = 0; i < count; i++)
        RF_TRY(rf_graph_edge(g, out[i], false, &p->in[i]));
    p->spec.def = p->from->def;
    p->spec.n_in = count;
    RF_TRY(rf_pending_add(p));
    for (size_t i = 0; i < count && !p->spec.after.count; i++)
        p->entry->out[i].edge = p->in[i];
    return RF_OK;
}
