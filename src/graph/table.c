#include "graph/table.h"

#include <string.h>

#include "table/key_index.h"

/* Copying a smaller table takes less time than waiting for the disk once. */
#define LEAST_BYTES_SAVED_BY_ROWS ((size_t)4 << 20)

rf_table_traits rf_node_table_traits(const rf_node *node)
{
    rf_table_traits traits = { rf_node_is(node, RF_OP_VARIABLE) && rf_node_is_table(node),
                               .keys_of = NULL };
    if (!traits.is_table)
        return traits;
    const rf_attr *form = rf_attrs_find(node->attrs, RF_TABLE_FORM_ATTR);
    const rf_attr *keys_of = rf_attrs_find(node->attrs, RF_KEYS_OF_ATTR);
    if (form && form->kind == RF_KIND_INTS &&
        form->as.ints.count * sizeof(int64_t) == sizeof traits.form)
        memcpy(&traits.form, form->as.ints.at, sizeof traits.form);
    if (keys_of && keys_of->kind == RF_KIND_STRING)
        traits.keys_of = keys_of->as.string;
    return traits;
}

rf_status rf_node_check_table_input(const rf_node *node, size_t index)
{
    const rf_node *table = node->in[index].node;
    bool is_result = table->n_in && rf_node_is_opaque(table->in[0].node) &&
                     rf_op_def_writes(table->def); /* which would be a copy of the table */
    if (is_result)
        table = table->in[0].node;
    if (!rf_node_is_opaque(table) || rf_node_is(node, RF_OP_SHAPE_ONLY))
        return RF_OK;
    if (!is_result && rf_node_is(node, RF_OP_TABLES) &&
        (!index || rf_node_input_flags(node, index) & (RF_INPUT_REF | RF_INPUT_LIST)))
        return RF_OK;
    return rf_error(RF_ERR_UNSUPPORTED,
                    "\"%s\" is a %s, so it can be looked up, trained through its lookups and "
                    "saved, but not used as a whole",
                    table->name, rf_node_is_keyed(table) ? "key table" : "table in bfloat16");
}

size_t rf_variable_bytes(const rf_table_traits *traits, const rf_tensor *whole, int64_t rows)
{
    const rf_table_form *form = &traits->form;
    size_t row_bytes = rf_tensor_row_bytes(whole) / (form->is_bfloat16 ? 2 : 1);
    if (!form->is_keyed)
        return (size_t)rows * row_bytes;
    if (!form->max_rows)
        return 0;
    size_t index_bytes = traits->keys_of ? 0 : RF_KEY_INDEX_BYTES;
    double bytes = (double)form->max_rows * (double)(row_bytes + index_bytes) +
                   (double)rf_table_most_waiting(form) * (sizeof(int32_t) + RF_KEY_INDEX_BYTES);
    return (size_t)RF_MIN(bytes * (double)rows / (double)whole->shape.dims[0], 0x1p56);
}

bool rf_variable_is_saved_by_rows(const rf_table_traits *traits, const rf_tensor *whole)
{
    return traits->is_table && (rf_table_is_opaque(&traits->form) ||
                                rf_tensor_bytes(whole) >= LEAST_BYTES_SAVED_BY_ROWS);
}
