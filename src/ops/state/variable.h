/* Variables, for the builders of state other than the user's. */
#ifndef RF_OPS_STATE_VARIABLE_H
#define RF_OPS_STATE_VARIABLE_H

#include "graph/graph.h"

extern const rf_op_def rf_op_assign;

/* Every write holds the store's lock. The table is for writes that have no other attribute. */
#define RF_ALWAYS_LOCKED RF_IGNORED(use_locking)
extern const rf_attr_def rf_write_attr_defs[];

/* Opens a scope that is free of the others: no name prefix but `names`, and no control
 * dependencies. It is colocated with `with`, if that is not NULL. */
rf_graph *rf_scope_apart(rf_graph *g, const char *names, rf_node *with);

/* A variable under exactly `name`, if that is free, that joins the global variables only. If it
 * is colocated with a table of its shape, it is a table too, and gets the same kind of memory. */
rf_value rf_variable_create(rf_graph *g, const char *name, rf_dtype dtype, rf_shape shape,
                            rf_initializer initializer);

/* rf_get_variable(), or the same for a table. */
rf_value rf_variable_get(rf_graph *g, const char *name, const rf_tensor *like,
                         rf_initializer initializer, bool is_table);

/* The node of a variable. Otherwise fails the graph and gives NULL. */
rf_node *rf_variable_node(rf_graph *g, rf_value variable);

rf_value rf_initial_value(rf_graph *g, rf_initializer initializer, rf_dtype dtype, rf_shape shape);

#endif
