/* Graphs, the values in them, scopes and collections.
 *
 * Builders (rf_add, rf_variable, ...) return a value. One that fails records the error in its graph
 * and returns RF_NONE. Later builders then fail too, and sessions refuse the graph, so a program
 * can chain builders and check once, with rf_graph_status() or at its first run.
 *
 * Wherever a function takes a graph, NULL means this thread's default graph.
 *
 * Ranks:   everything here is local. Each worker builds its own graph.
 * Threads: one thread at a time may change a graph, and no session may be running it meanwhile. */
#ifndef RANKFLOW_GRAPH_H
#define RANKFLOW_GRAPH_H

#include "rankflow/tensor.h"

typedef struct rf_graph rf_graph;

/* One output of a node, or the node itself. Copy it freely, and treat its members as private. It
 * is invalid once its graph is destroyed. */
typedef struct rf_value {
    uint64_t graph;
    int32_t node;
    int32_t output;
} rf_value;

#define RF_NONE ((rf_value){ 0, 0, 0 })

/* Expands to the two arguments of a list: the values and their number. */
#define RF_LIST(...) RF_ARRAY_OF(rf_value, __VA_ARGS__), RF_COUNT_OF(rf_value, __VA_ARGS__)

RF_API RF_MUST_CHECK rf_status rf_graph_create(rf_graph **out);

/* Sessions on the graph refuse to run afterwards. NULL is harmless, and here means no graph. */
RF_API void rf_graph_destroy(rf_graph *graph);

/* Makes `graph` this thread's default, or none for NULL. Returns the previous default. */
RF_API rf_graph *rf_graph_set_default(rf_graph *graph);

/* RF_OK, or the first builder's failure, whose text becomes rf_error_message(). */
RF_API RF_MUST_CHECK rf_status rf_graph_status(rf_graph *g);

/* Forgets that failure, so that building can go on. */
RF_API void rf_graph_clear_status(rf_graph *g);

/* The graph-level seed, for random ops built from now on. */
RF_API void rf_graph_set_seed(rf_graph *g, int64_t seed);

/* Looks up a tensor ("add:0") or a node ("add"). RF_ERR_NOT_FOUND does not fail the graph. */
RF_API RF_MUST_CHECK rf_status rf_graph_find(rf_graph *g, const char *name, rf_value *out);

/* ---- Values. For an invalid one these give false, "", RF_NO_DTYPE, RF_ANY_SHAPE or RF_NONE. ----
 */

RF_API bool rf_value_is_valid(rf_value value);

/* "add:0" for a tensor, "add" for a node. The graph owns the text. */
RF_API const char *rf_value_name(rf_value value);
RF_API rf_dtype rf_value_dtype(rf_value value);
RF_API rf_shape rf_value_shape(rf_value value);

/* The node that makes `value`. Running a node does its work and fetches nothing. */
RF_API rf_value rf_value_node(rf_value value);

/* ---- Scopes. Each applies to the nodes built until its rf_scope_end(), and returns `g`. ---- */

/* Runs a block inside a scope. Do not leave the block by return, break or goto.
 *
 *     RF_WITH (rf_scope_device(g, "/job:worker/task:1")) { y = rf_matmul(g, x, w); } */
#define RF_WITH(scope) RF_WITH_AT_(scope, __LINE__)
#define RF_WITH_AT_(scope, line) RF_WITH_AS_(scope, line)
#define RF_WITH_AS_(scope, n)                                                          \
    for (rf_graph *rf_graph_##n = (scope), **rf_once_##n = &rf_graph_##n; rf_once_##n; \
         rf_scope_end(rf_graph_##n), rf_once_##n = NULL)

/* Prefixes node names with "NAME/". A name that was used before becomes "NAME_1/". */
RF_API rf_graph *rf_scope_name(rf_graph *g, const char *name);

/* Asks for a device such as "/job:worker/task:1" or "/cpu:0"; parts left out come from the
 * enclosing scopes. A node with no job or task runs on the worker that runs the session. A variable
 * on "/job:ps", with no task, is cut into shards over all servers. */
RF_API rf_graph *rf_scope_device(rf_graph *g, const char *device);

/* Puts variables on the servers, and leaves other nodes where they would be. */
RF_API rf_graph *rf_scope_servers(rf_graph *g);

/* Puts nodes wherever `value` is, whatever the device scopes say. */
RF_API rf_graph *rf_scope_colocate(rf_graph *g, rf_value value);

/* Control dependencies: nodes run only after all of `values`. */
RF_API rf_graph *rf_scope_after(rf_graph *g, const rf_value *values, size_t count);

/* Ends the innermost scope, of whichever kind. */
RF_API void rf_scope_end(rf_graph *g);

/* ---- Collections: named lists of values. Any other name makes a collection of your own. ---- */

#define RF_GLOBAL_VARIABLES "variables"
#define RF_TRAINABLE_VARIABLES "trainable_variables"
#define RF_SUMMARIES "summaries"

/* Slots and the global step, which are global variables too. */
#define RF_OPTIMIZER_STATE "optimizer_state"

RF_API void rf_collection_add(rf_graph *g, const char *name, rf_value value);

/* The values in the order they were added. The array lasts until the collection next changes. */
RF_API const rf_value *rf_collection_get(rf_graph *g, const char *name, size_t *count);

#endif
