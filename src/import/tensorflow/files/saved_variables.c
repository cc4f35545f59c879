#include "import/tensorflow/files/saved_variables.h"

#include <string.h>

#include "base/spelling.h"
#include "import/tensorflow/files/functions.h"

#define MOST_LISTED 1000000000

/* ---- Values: what the saver's own restore would assign ---- */

static rf_file_edge skip_identities(rf_file_edge edge)
{
    for (int i = 0; i < RF_MAX_CALL_DEPTH && edge.node->def == &rf_op_identity && edge.node->n_in;
         i++)
        edge = edge.node->in[0];
    return edge;
}

static const char *constant_text(const rf_file_node *node, int index)
{
    const RfPb__AttrValue *value = rf_file_node_attr(node, "value");
    if (!value || value->value_case != RF_PB__ATTR_VALUE__VALUE_TENSOR)
        return NULL;
    size_t listed = value->tensor->n_string_val; /* the last stands for the rest */
    return listed ? value->tensor->string_val[RF_MIN((size_t)index, listed - 1)] : "";
}

/* A partition is given as "100 8 25,25:0,8": the whole shape, and each axis's start and length. */
static int64_t first_row_of(const char *slice)
{
    const char *extents = strrchr(slice, ' ');
    return extents ? strtoll(extents + 1, NULL, 10) : 0;
}

static rf_status note_restore(const rf_bundle *bundle, const rf_file_node *assign,
                              rf_saved_variable *of)
{
    const rf_file_node *variable = skip_identities(assign->in[0]).node;
    rf_file_edge value = skip_identities(assign->in[1]);
    if (!rf_file_node_is_variable(variable) || strcmp(value.node->op, "RestoreV2") != 0 ||
        value.node->n_in != 3)
        return RF_OK;
    const char *key = constant_text(value.node->in[1].node, value.index);
    const char *slice = constant_text(value.node->in[2].node, value.index);
    if (!key || !slice)
        return RF_OK;
    rf_saved_variable *own = &of[variable->id];
    own->stored = rf_bundle_find(bundle, key);
    own->is_partition = slice[0];
    own->first_row = first_row_of(slice);
    if (!own->stored)
        return rf_error(RF_ERR_FORMAT, "its variables lack \"%s\", so they are another model's",
                        key);
    return RF_OK;
}

static rf_status find_values(rf_graph_file *file, const char *restore, const rf_bundle *bundle,
                             rf_saved_variable *of)
{
    rf_file_edge last;
    if (rf_graph_file_find(file, restore, &last) != RF_OK)
        return rf_error(RF_ERR_FORMAT, "its saver's node \"%s\" is missing", restore);
    bool *is_run = rf_pool_alloc(&file->pool, file->n_nodes, sizeof *is_run);
    if (!is_run)
        return RF_ERR_MEMORY;
    is_run[last.node->id] = true;
    for (size_t n = file->n_nodes; n-- > 0;) {
        const rf_file_node *node = file->order[n];
        for (size_t i = 0; is_run[node->id] && i < node->n_edges; i++)
            is_run[node->in[i].node->id] = true;
        if (is_run[node->id] && node->n_in == 2 && rf_word_in(node->op, "Assign AssignVariableOp"))
            RF_TRY(note_restore(bundle, node, of));
    }
    return RF_OK;
}

rf_status rf_saved_variable_read(rf_graph_file *file, rf_bundle *bundle, const rf_file_node *node,
                                 const rf_saved_variable *variable, RfPb__Tensor *out)
{
    const rf_tensor *whole = &variable->stored->whole;
    rf_tensor own;
    if (!variable->stored->is_supported || !rf_file_node_type(node, &own) ||
        !rf_shape_is_known(own.shape))
        return rf_error(RF_ERR_UNSUPPORTED, "its dtype, shape or partition is not supported");
    int64_t rows = rf_shape_rows(own.shape);
    if (own.dtype != whole->dtype || variable->first_row < 0 ||
        rows > rf_shape_rows(whole->shape) - variable->first_row ||
        !rf_shape_equal(own.shape, variable->is_partition ? rf_shape_with_rows(whole->shape, rows)
                                                          : whole->shape))
        return rf_error(RF_ERR_FORMAT, "it is %s %s, but is stored as %s %s",
                        rf_dtype_name(own.dtype), rf_shape_text(own.shape).text,
                        rf_dtype_name(whole->dtype), rf_shape_text(whole->shape).text);
    own.data = rf_pool_alloc(&file->pool, rf_tensor_bytes(&own), 1);
    rf_pb__tensor__init(out);
    out->dtype = (int32_t)own.dtype;
    out->tensor_shape = rf_file_node_attr(node, "shape")->shape;
    out->tensor_content = (ProtobufCBinaryData){ rf_tensor_bytes(&own), own.data };
    return own.data ? rf_bundle_read_rows(bundle, variable->stored, variable->first_row, &own)
                    : RF_ERR_MEMORY;
}

/* ---- TensorFlow 2's objects ---- */

/* A Keras model lists its variables, and those of them that are not frozen. */
typedef enum {
    UNLISTED,
    FROZEN,
    TRAINED
} listing;

static const RfPb__SavedObject *child_of(const RfPb__SavedObjects *objects,
                                         const RfPb__SavedObject *parent, const char *name)
{
    for (size_t i = 0; i < parent->n_children; i++) {
        const RfPb__ObjectChild *child = parent->children[i];
        if (child->local_name && strcmp(child->local_name, name) == 0 &&
            (size_t)child->node_id < objects->n_nodes)
            return objects->nodes[child->node_id];
    }
    return NULL;
}

static void mark_items(const RfPb__SavedObjects *objects, const RfPb__SavedObject *list, listing as,
                       listing *of)
{
    for (size_t i = 0; i < list->n_children; i++)
        if ((size_t)list->children[i]->node_id < objects->n_nodes)
            of[list->children[i]->node_id] = as;
}

/* The model may be within another object. The outermost comes first, and has the last word. A list
 * that many objects share is damage, and is read only so often. */
static void mark_listed(const RfPb__SavedObjects *objects, listing *of)
{
    size_t allowance = MOST_LISTED;
    for (size_t id = objects->n_nodes; id-- > 0;) {
        const RfPb__SavedObject *all = child_of(objects, objects->nodes[id], "variables");
        const RfPb__SavedObject *trained =
            child_of(objects, objects->nodes[id], "trainable_variables");
        if (!all || !trained || all->n_children + trained->n_children > allowance)
            continue;
        allowance -= all->n_children + trained->n_children;
        mark_items(objects, all, FROZEN, of);
        mark_items(objects, trained, TRAINED, of);
    }
}

/* What Keras 3 lists is a copy of the variable that the functions use, and is initialized from it.
 * NULL for any other. */
static const rf_file_node *original_of(const rf_file_node *variable)
{
    const rf_file_node *assign = variable->initializer;
    const rf_file_node *read = assign && assign->n_in == 2 ? assign->in[1].node : NULL;
    bool is_copy = read && strcmp(read->op, "ReadVariableOp") == 0 && read->n_in == 1 &&
                   strstr(read->name, "/Initializer/") &&
                   rf_file_node_is_variable(read->in[0].node);
    return is_copy ? read->in[0].node : NULL;
}

static void describe(const RfPb__SavedObjects *objects, const listing *listed,
                     const rf_bundle_tensor *stored, rf_saved_variable *out)
{
    if (!stored || (size_t)stored->object >= objects->n_nodes)
        return;
    const RfPb__SavedVariable *variable = objects->nodes[stored->object]->variable;
    out->stored = out->stored ? out->stored : stored;
    out->name = variable && variable->name && variable->name[0] ? variable->name : NULL;
    out->is_weight = variable && variable->trainable;
    out->is_trainable = listed[stored->object] ? listed[stored->object] == TRAINED : out->is_weight;
}

static rf_status find_objects(rf_graph_file *file, const RfPb__SavedObjects *objects,
                              rf_saved_variable *of)
{
    listing *listed = rf_pool_alloc(&file->pool, objects->n_nodes, sizeof *listed);
    if (!listed)
        return RF_ERR_MEMORY;
    mark_listed(objects, listed);
    for (size_t id = 0; id < file->n_nodes; id++)
        if (!original_of(&file->nodes[id]))
            describe(objects, listed, of[id].stored, &of[id]);
    for (size_t id = 0; id < file->n_nodes; id++) {
        const rf_file_node *original = original_of(&file->nodes[id]);
        if (original)
            describe(objects, listed, of[id].stored, &of[original->id]);
    }
    return RF_OK;
}

rf_status rf_saved_variables_find(rf_graph_file *file, const RfPb__SavedGraph *saved,
                                  const rf_bundle *bundle, rf_saved_variable *of)
{
    if (!saved->saver_def || !saved->saver_def->restore_op_name)
        return rf_error(RF_ERR_FORMAT, "it has variables, but no saver to restore them");
    RF_TRY(find_values(file, saved->saver_def->restore_op_name, bundle, of));
    const RfPb__SavedObjects *objects = saved->object_graph_def;
    return objects && objects->n_nodes ? find_objects(file, objects, of) : RF_OK;
}
