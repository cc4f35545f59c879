/* What a variable's node says about the embedding table that it is. */
#ifndef RF_GRAPH_TABLE_H
#define RF_GRAPH_TABLE_H

#include "graph/graph.h"
#include "table/form.h"

#define RF_TABLE_FORM_ATTR "_rf_table_form" /* an rf_table_form, if that is opaque */
#define RF_KEYS_OF_ATTR "_rf_keys_of"

/* Zeroed for a variable that is no table. */
typedef struct rf_table_traits {
    bool is_table;
    rf_table_form form;
    const char *keys_of; /* of an optimizer's state for a key table: that table's name */
} rf_table_traits;

/* These must come last in a list of attributes, since each that is absent ends it. */
#define RF_TABLE_ATTRS(traits)                                                                   \
    RF_ATTR_BOOL((traits)->is_table ? RF_TABLE_ATTR : NULL, true),                               \
        RF_ATTR_INTS(rf_table_is_opaque(&(traits)->form) ? RF_TABLE_FORM_ATTR : NULL,            \
                     (const int64_t *)&(traits)->form, sizeof(rf_table_form) / sizeof(int64_t)), \
        RF_ATTR_STRING((traits)->keys_of ? RF_KEYS_OF_ATTR : NULL, (traits)->keys_of)

/* Of a variable or of one of its shards. The node owns `keys_of`. */
rf_table_traits rf_node_table_traits(const rf_node *node);

static inline bool rf_node_is_opaque(const rf_node *node)
{
    return rf_node_is(node, RF_OP_VARIABLE) && rf_attrs_find(node->attrs, RF_TABLE_FORM_ATTR);
}

static inline bool rf_node_is_keyed(const rf_node *node)
{
    return rf_node_table_traits(node).form.is_keyed;
}

static inline rf_table_traits rf_value_table_traits(rf_value value)
{
    rf_edge edge;
    return rf_value_edge(value, false, &edge) == RF_OK ? rf_node_table_traits(edge.node)
                                                       : (rf_table_traits){ 0 };
}

/* Refuses a node whose input `index` is an opaque table, unless it is made for those. */
rf_status rf_node_check_table_input(const rf_node *node, size_t index);

/* The memory for `rows` of the variable's first axis. A key table counts as full: as nothing, if it
 * has no `max_rows`. */
size_t rf_variable_bytes(const rf_table_traits *traits, const rf_tensor *whole, int64_t rows);

/* Whether a save writes the variable's changed rows from where they are, rather than all of a copy.
 */
bool rf_variable_is_saved_by_rows(const rf_table_traits *traits, const rf_tensor *whole);

#endif
