/* A recurrent loop multiplies each item of a list by one matrix. With a small batch, an iteration's
 * time goes into fetching that matrix. So all items are multiplied at once, before the loop, which
 * then reads a list of the products. They round as a product of that many rows does. */
#include "compile/passes.h"
#include "ops/flow/flow.h"
#include "ops/flow/lists.h"
#include "ops/math/matmul.h"
#include "rankflow/ops.h"

#define MOST_ROWS 32 /* of an item; more repay the fetching */
#define MOST_BYTES ((size_t)64 << 20)

/* ---- Finding the products ---- */

/* The loop's input that an edge of its body is, or NULL if that changes between iterations. */
static const rf_edge *fixed_input(const rf_node *loop, rf_edge edge)
{
    const rf_node *source = rf_skip_identities(edge).node;
    bool is_fixed = source->def == &rf_op_argument && (size_t)source->id >= loop->n_out;
    return is_fixed ? &loop->in[source->id] : NULL;
}

static const rf_node *item_of(const rf_node *product)
{
    return rf_skip_identities(product->in[0]).node;
}

static rf_shape list_shape(const rf_node *product)
{
    return rf_edge_tensor(item_of(product)->in[0])->shape;
}

/* A list that is longer than the loop would have items multiplied in vain. */
static bool can_hoist(const rf_node *loop, const rf_node *node, int64_t most_trips)
{
    if ((node->def != &rf_op_matmul && node->def != &rf_op_dense) ||
        rf_node_has(node, "transpose_a") || item_of(node)->def != &rf_op_get_rows ||
        !fixed_input(loop, item_of(node)->in[0]))
        return false;
    for (size_t i = 1; i < node->n_in; i++)
        if (!fixed_input(loop, node->in[i]))
            return false;
    rf_shape list = list_shape(node);
    return list.rank == 3 && list.dims[0] > 1 && list.dims[0] <= most_trips &&
           list.dims[1] <= MOST_ROWS &&
           rf_tensor_bytes(node->out) <= MOST_BYTES / (size_t)list.dims[0];
}

/* The least of the loop's bounds that the plan knows, or 0 if it knows none. */
static rf_status count_trips(rf_pool *pool, const rf_node *loop, rf_graph *scratch, int64_t *out)
{
    rf_edge *in = rf_pool_alloc(pool, loop->n_in, sizeof *in);
    if (!in)
        return RF_ERR_MEMORY;
    for (size_t i = 0; i < loop->n_in; i++) {
        const rf_tensor *given = rf_edge_tensor(loop->in[i]);
        RF_TRY(given->data && given->shape.rank == 0
                   ? rf_graph_edge(scratch, rf_constant(scratch, *given), false, &in[i])
                   : rf_function_add_argument(scratch, "input", given, &in[i]));
    }
    rf_collection bounds = { 0 };
    rf_status status = rf_while_find_bounds(scratch, rf_node_functions(loop), in, &bounds);
    int64_t least = INT64_MAX;
    for (size_t i = 0; status == RF_OK && i < bounds.count; i++) {
        const rf_tensor *bound = rf_graph_tensor(scratch, bounds.at[i]);
        least = bound && bound->data ? RF_MIN(least, rf_tensor_int(bound, 0)) : least;
    }
    free(bounds.at);
    *out = least == INT64_MAX ? 0 : least;
    return status == RF_ERR_MEMORY ? status : RF_OK;
}

static rf_status find_products(rf_pool *pool, const rf_node *loop, rf_node_list *out)
{
    const rf_graph *body = rf_node_functions(loop).at[RF_WHILE_BODY];
    *out = (rf_node_list){ rf_pool_alloc(pool, body->nodes.count, sizeof(rf_node *)), 0 };
    rf_graph *scratch;
    RF_TRY(out->at ? rf_graph_create(&scratch) : RF_ERR_MEMORY);
    int64_t most_trips = 0;
    rf_status status = count_trips(pool, loop, scratch, &most_trips);
    rf_graph_destroy(scratch);
    for (size_t id = 0; id < body->nodes.count; id++)
        if (can_hoist(loop, body->nodes.at[id], most_trips))
            out->at[out->count++] = body->nodes.at[id];
    return status;
}

/* ---- Before the loop ---- */

/* `place` has the device and the control inputs. */
static rf_status reshape(rf_rewrite *rw, const char *name, rf_node_spec place, rf_shape shape,
                         rf_edge *x)
{
    rf_edge in[2] = { *x };
    const rf_tensor dims = { RF_INT64, RF_SHAPE(shape.rank), shape.dims };
    RF_TRY(rf_rewrite_add_const(rw, name, "shape", &dims, place.device, &in[1]));
    rf_node_spec spec = { rf_op_def_find("Reshape"), .device = place.device, .in = in, .n_in = 2,
                          .after = place.after };
    return rf_rewrite_add(rw, name, "reshaped", spec, x);
}

/* It waits for what the loop waits for, which may be a write to the list or the matrix. */
static rf_status multiply_all(rf_rewrite *rw, const rf_node *loop, const rf_node *product,
                              rf_edge *out)
{
    rf_edge in[3] = { rf_rewrite_edge(rw, *fixed_input(loop, item_of(product)->in[0])) };
    for (size_t i = 1; i < product->n_in; i++) /* the matrix, and perhaps a bias */
        in[i] = rf_rewrite_edge(rw, *fixed_input(loop, product->in[i]));
    rf_node_spec spec = {
        .def = product->def,
        .device = loop->device,
        .in = in,
        .n_in = product->n_in,
        .attrs = product->attrs,
    };
    RF_TRY(rf_rewrite_controls(rw, loop, &spec.after));
    rf_shape list = list_shape(product);
    RF_TRY(reshape(rw, product->name, spec, RF_SHAPE(list.dims[0] * list.dims[1], list.dims[2]),
                   &in[0]));
    RF_TRY(rf_rewrite_add(rw, product->name, "hoisted", spec, out));
    list.dims[2] = product->out[0].shape.dims[1];
    return reshape(rw, product->name, spec, list, out);
}

/* ---- Within it ---- */

typedef struct {
    rf_node_list products; /* in the order of the body */
    const rf_edge *lists;  /* by product: the loop's further inputs */
} hoisting;

/* The condition must take the same arguments as the body, and has none of the products. */
static rf_status read_lists(rf_rewrite *rw, const void *context)
{
    const hoisting *h = context;
    size_t id = 0, next = 0;
    for (size_t end = rf_function_n_arguments(rw->from); id < end; id++)
        RF_TRY(rf_rewrite_copy(rw, rw->from->nodes.at[id]));
    rf_edge *lists = rf_pool_alloc(&rw->pool, h->products.count, sizeof *lists);
    if (!lists)
        return RF_ERR_MEMORY;
    for (size_t i = 0; i < h->products.count; i++)
        RF_TRY(rf_function_add_argument(rw->to, h->lists[i].node->name, rf_edge_tensor(h->lists[i]),
                                        &lists[i]));
    for (; id < rw->from->nodes.count; id++) {
        const rf_node *node = rw->from->nodes.at[id];
        rf_node_spec spec;
        rf_edge *in;
        RF_TRY(rf_rewrite_spec(rw, node, &spec, &in));
        if (next < h->products.count && node == h->products.at[next]) {
            in[0] = lists[next++];
            in[1] = rf_rewrite_edge(rw, item_of(node)->in[1]);
            spec.def = &rf_op_get_rows;
            spec.n_in = 2;
            spec.attrs = NULL;
        }
        RF_TRY(rf_rewrite_replace(rw, node, &spec));
    }
    return RF_OK;
}

static rf_status rewrite_function(const rf_target *target, const rf_graph *f, const hoisting *h,
                                  rf_graph **out)
{
    rf_graph *unswept;
    RF_TRY(rf_rewrite_run(target, f, read_lists, h, &unswept));
    rf_status status = rf_rewrite_run(target, unswept, rf_sweep, NULL, out);
    rf_graph_destroy(unswept);
    return status;
}

static rf_status add_loop(rf_rewrite *rw, const rf_node *loop, rf_node_list products)
{
    rf_node_spec spec;
    RF_TRY(rf_rewrite_spec(rw, loop, &spec, NULL));
    rf_edge *in = rf_pool_alloc(&rw->pool, loop->n_in + products.count, sizeof *in);
    if (!in)
        return RF_ERR_MEMORY;
    for (size_t i = 0; i < loop->n_in; i++)
        in[i] = spec.in[i];
    for (size_t i = 0; i < products.count; i++)
        RF_TRY(multiply_all(rw, loop, products.at[i], &in[spec.n_in++]));
    spec.in = in;

    const hoisting h = { products, in + loop->n_in };
    rf_graph *functions[2] = { 0 };
    rf_status status = RF_OK;
    for (size_t i = 0; i < RF_LENGTH(functions) && status == RF_OK; i++)
        status = rewrite_function(rw->target, rf_node_functions(loop).at[i], &h, &functions[i]);
    spec.overrides =
        RF_ATTRS(RF_ATTR_FUNCTIONS(RF_FUNCTIONS_ATTR, functions, RF_LENGTH(functions)));
    if (status == RF_OK)
        status = rf_rewrite_replace(rw, loop, &spec);
    for (size_t i = 0; i < RF_LENGTH(functions); i++)
        rf_graph_destroy(functions[i]);
    return status;
}

rf_status rf_hoist_products(rf_rewrite *rw, const void *context)
{
    (void)context;
    for (size_t id = 0; id < rw->from->nodes.count; id++) {
        const rf_node *node = rw->from->nodes.at[id];
        rf_node_list products = { 0 };
        if (node->def == &rf_op_while)
            RF_TRY(find_products(&rw->pool, node, &products));
        RF_TRY(products.count ? add_loop(rw, node, products) : rf_rewrite_copy(rw, node));
    }
    return RF_OK;
}
