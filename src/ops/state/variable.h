/* Variables, for the builders of state other than the user's. */
#ifndef RF_OPS_STATE_VARIABLE_H
#define RF_OPS_STATE_VARIABLE_H

#include "graph/table.h"

extern const rf_op_def rf_op_assign;

/* Every write holds the store's lock. The table is for writes that have no other attribute. */
#define RF_ALWAYS_LOCKED RF_IGNORED(use_locking)
extern const rf_attr_def rf_write_attr_defs[];

/* Opens a scope that is free of the others: no name prefix but `names`, and no control
 * dependencies. It is colocated with `with`, if that is not NULL. */
rf_graph *rf_scope_apart(rf_graph *g, const char *names, rf_node *with);

/* A variable under exactly `name`, if that is free, that joins the global variables only. If it
 * is colocated with a table that has as many rows, it is a table too, with the same keys if any. */
rf_value rf_variable_create(rf_graph *g, const char *name, rf_dtype dtype, rf_shape shape,
                            rf_initializer initializer);

/* rf_get_variable(), or the same for a table. The initializer completes its form. */
rf_value rf_variable_get(rf_graph *g, const char *name, const rf_tensor *like,
                         rf_initializer initializer, rf_table_traits table);

/* The node of a variable. Otherwise fails the graph and gives NULL. */
rf_node *rf_variable_node(rf_graph *g, rf_value variable);

/* For a vector: the same, but with ones in [first, end), as an LSTM's forget gate starts. */
rf_initializer rf_init_with_ones(rf_initializer initializer, int64_t first, int64_t end);

rf_value rf_initial_value(rf_graph *g, rf_initializer initializer, rf_dtype dtype, rf_shape shape);

/* Sets how a key table's new rows are drawn. Having no number of rows, it counts as square. */
rf_status rf_initial_rows(rf_initializer initializer, int64_t width, rf_table_form *form);

#endif
