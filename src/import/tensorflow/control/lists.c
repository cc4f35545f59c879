/* TensorFlow 2's TensorList and TensorFlow 1's TensorArray, as the lists of ops/flow/lists.h. An
 * array's flow stands for its contents, and its handle for nothing. */
#include "ops/flow/lists.h"

#include <string.h>

#include "base/spelling.h"
#include "graph/graphdef_attr.h"
#include "import/tensorflow/pending_node.h"
#include "ops/flow/flow.h"

/* Adds the translation's op, on the inputs that its `order` numbers. */
static rf_status connect(rf_pending_node *p, rf_edge *in)
{
    const char *order = p->from->translation->order;
    p->spec.def = p->from->def;
    p->spec.in = in;
    for (; order[p->spec.n_in]; p->spec.n_in++) {
        size_t input = (size_t)(order[p->spec.n_in] - '0');
        if (input >= p->from->n_in)
            return rf_error(RF_ERR_ARGUMENT, "%zu inputs are too few", p->from->n_in);
        if (p->given[input].is_handle)
            return rf_error(RF_ERR_UNSUPPORTED,
                            "a list that grows is not supported; give it a size");
        in[p->spec.n_in] = p->given[input].edge;
    }
    return RF_OK;
}

static rf_status read_attr(rf_pending_node *p, const char *name, rf_attr_kind kind, rf_attr *out)
{
    RfPb__AttrEntry entry = { .key = (char *)name,
                              .value = (RfPb__AttrValue *)rf_file_node_attr(p->from, name) };
    if (entry.value)
        RF_TRY(rf_graphdef_attr(&p->pool, &entry, &p->im->allowance, out));
    if (!entry.value || out->kind != kind)
        return rf_error(RF_ERR_ARGUMENT, "attribute %s is missing", name);
    return RF_OK;
}

/* TensorFlow's array keeps both of two writes to one flow, but each of our lists would lack one. */
static rf_status claim_flow(rf_pending_node *p, rf_edge flow)
{
    if (rf_map_get(&p->im->last_writes, rf_edge_name(flow)))
        return rf_error(RF_ERR_UNSUPPORTED, "another node writes to the same TensorArray; write to "
                                            "the array that the first write returned");
    return rf_map_put(&p->im->last_writes, rf_edge_name(flow), flow.node);
}

/* Also through an Identity that has control inputs. */
static bool is_same_flow(rf_edge a, rf_edge b)
{
    while (a.node->def == &rf_op_identity)
        a = a.node->in[0];
    while (b.node->def == &rf_op_identity)
        b = b.node->in[0];
    return a.node == b.node && a.index == b.index;
}

/* A write, or a loop that carries the flow and changes it. */
static bool writes_to(const rf_node *node, rf_edge flow)
{
    for (size_t i = 0; node->def == &rf_op_while && i < node->n_out; i++) {
        const rf_graph *body = rf_node_functions(node).at[RF_WHILE_BODY];
        if (is_same_flow(node->in[i], flow) &&
            !is_same_flow(rf_function_result(body, i), (rf_edge){ body->nodes.at[i], 0 }))
            return true;
    }
    return node->def == &rf_op_set_rows && is_same_flow(node->in[0], flow);
}

/* In TensorFlow a read sees each write that it waits for, but our list has only those that made its
 * flow. */
static rf_status check_read(rf_pending_node *p, const rf_node *read)
{
    const rf_graph *g = p->im->g;
    bool *is_late = rf_pool_alloc(&p->pool, g->nodes.count, sizeof *is_late);
    if (!is_late)
        return RF_ERR_MEMORY;
    for (int id = 0; id <= read->id; id++) {
        const rf_node *node = g->nodes.at[id];
        is_late[id] = writes_to(node, read->in[0]);
        for (size_t i = 0; i < node->n_in; i++)
            is_late[id] |= is_late[node->in[i].node->id];
        for (size_t i = 0; i < node->after.count; i++)
            is_late[id] |= is_late[node->after.at[i]->id];
    }
    if (is_late[read->id])
        return rf_error(RF_ERR_UNSUPPORTED, "it waits for a write to its TensorArray, but takes an "
                                            "older flow; read the array that the write returned");
    return RF_OK;
}

rf_status rf_lower_list_op(rf_pending_node *p)
{
    rf_edge in[3] = { 0 };
    rf_attr attrs[2] = { 0 };
    RF_TRY(connect(p, in));
    if (rf_word_in(p->from->op, "TensorArrayWriteV3 TensorArrayScatterV3"))
        RF_TRY(claim_flow(p, in[0]));
    if (p->spec.def == &rf_op_new_list) {
        RF_TRY(read_attr(p, "element_dtype", RF_KIND_TYPE, attrs));
        attrs->name = "dtype";
    }
    p->spec.attrs = attrs;
    RF_TRY(rf_pending_add(p));
    bool is_read = rf_word_in(p->from->op, "TensorArrayReadV3 TensorArrayGatherV3");
    return is_read ? check_read(p, p->entry->out[0].edge.node) : RF_OK;
}

rf_status rf_lower_list_length(rf_pending_node *p)
{
    rf_edge in[2];
    RF_TRY(connect(p, in));
    rf_node_spec shape = { rf_op_def_find("Shape"), .in = in, .n_in = 1 };
    rf_edge dims;
    RF_TRY(rf_pending_add_part(p, "shape", shape, &dims));
    in[0] = dims;
    RF_TRY(rf_pending_add_constant(p, "axis", rf_tensor_view(RF_INT32, RF_SCALAR, &(int32_t){ 0 }),
                                   &in[1]));
    p->spec.n_in = 2;
    return rf_pending_add(p);
}

rf_status rf_lower_opaque(rf_pending_node *p)
{
    rf_edge nothing;
    RF_TRY(
        rf_pending_add_constant(p, "handle", rf_tensor_view(RF_BOOL, RF_SHAPE(0), ""), &nothing));
    RF_TRY(rf_pending_finish(p, nothing.node, 2));
    p->entry->out[0] = (rf_import_tensor){ nothing, .is_handle = true };
    return RF_OK;
}

rf_status rf_lower_array(rf_pending_node *p)
{
    const RfPb__AttrValue *grows = rf_file_node_attr(p->from, "dynamic_size");
    if (grows && grows->value_case == RF_PB__ATTR_VALUE__VALUE_B && grows->b)
        return rf_error(RF_ERR_UNSUPPORTED, "dynamic_size is not supported; give the array a size");
    rf_edge in[2];
    rf_attr attrs[2] = { 0 }, item = RF_ATTR_SHAPE(NULL, RF_ANY_SHAPE);
    RF_TRY(connect(p, in));
    RF_TRY(read_attr(p, "dtype", RF_KIND_TYPE, attrs));
    if (rf_file_node_attr(p->from, "element_shape"))
        RF_TRY(read_attr(p, "element_shape", RF_KIND_SHAPE, &item));
    rf_shape shape = item.as.shape.rank < 0 ? RF_SHAPE(RF_UNKNOWN) : item.as.shape;
    RF_TRY(rf_pending_add_constant(
        p, "element_shape", rf_tensor_view(RF_INT64, RF_SHAPE(shape.rank), shape.dims), &in[1]));
    p->spec.n_in = 2;
    p->spec.attrs = attrs;
    rf_node *list;
    RF_TRY(rf_node_try_add(p->im->g, &p->spec, &list));
    RF_TRY(rf_lower_opaque(p));
    p->entry->node = p->entry->out[1].edge.node = list;
    return RF_OK;
}
