/* Conditionals and loops. Each is one node, which calls functions (graph/function.h) on the worker
 * that runs the session.
 *
 * A body is built in the graph of its node, like any other nodes, and so can use whatever is there.
 * Closing it copies what its results need into a function. No run needs the originals. */
#ifndef RF_OPS_FLOW_FLOW_H
#define RF_OPS_FLOW_FLOW_H

#include "graph/function.h"

/* Input 0 numbers the function to call on the other inputs: false and true are 0 and 1, and any
 * number out of range means the last. A result may be blank (lists.h) in some branches. It then has
 * the others' shape, and is zeros. */
extern const rf_op_def rf_op_case;

/* Its functions are a condition and a body, and take all its inputs. The first inputs are carried:
 * the body's results replace them, and their last values are the outputs. A variable that the
 * loop writes is carried like any value, and its last one is assigned afterwards. */
extern const rf_op_def rf_op_while;
enum {
    RF_WHILE_CONDITION,
    RF_WHILE_BODY
};

typedef struct rf_call_attrs {
    rf_function_list functions;
} rf_call_attrs;

extern const rf_attr_def rf_call_attr_defs[];

static inline size_t rf_case_choose(const rf_tensor *index, size_t count)
{
    return (size_t)RF_MIN((uint64_t)rf_tensor_int(index, 0), count - 1);
}

/* Whether the node is an RfCase with shapes that a plan may have to know that input for: its index,
 * or a bool, which may be that of another within it. */
bool rf_case_may_choose_shapes(const rf_node *node, size_t input);

static inline bool rf_while_writes(rf_function_list functions)
{
    return rf_function_end_of_written(functions.at[RF_WHILE_CONDITION]) ||
           rf_function_end_of_written(functions.at[RF_WHILE_BODY]);
}

/* What a loop's functions take: the shapes of its outputs, and then its other inputs. */
void rf_while_arguments(const rf_tensor *in, size_t n_in, const rf_tensor *out, size_t n_out,
                        rf_tensor *arguments);

/* ---- Closing a body ---- */

typedef struct rf_region {
    rf_graph *g;
    const char *name; /* of the node, in full */
    size_t first;     /* earlier nodes are outside, as are all variables and placeholders */
    rf_node_list after;

    /* Optional, for a region that is not one run of nodes: by node, for the first `count`. */
    const bool *is_inside;
    size_t count;
    /* Optional, likewise: the node outside whose outputs stand for those of one that was inside. */
    rf_node *const *stand_ins;
} rf_region;

/* `results` has `count` for each branch in turn. The node has `count` outputs. */
rf_status rf_case_close(const rf_region *region, rf_edge index, const rf_edge *results,
                        size_t n_branches, size_t count, rf_node **out);

/* Stands for a carried value within a loop. */
rf_status rf_while_add_argument(rf_graph *g, const char *name, rf_edge initial, rf_edge *out);

typedef struct rf_carried {
    rf_edge initial, argument, next; /* all three are the variable, for one that is written */
    rf_edge last; /* set by closing; it is `initial` if the body only passes the argument on */
} rf_carried;

rf_status rf_while_close(const rf_region *region, rf_edge condition, rf_carried *values,
                         size_t count, rf_node **out);

/* ---- For the ops' own files ---- */

rf_status rf_compute_call(const rf_kernel_args *args);

/* The status of a public builder, which clears its results if that is a failure. */
rf_status rf_flow_finish(rf_graph *g, rf_value *results, size_t count);

/* Adds int64 scalars to `g` and to `bounds`, each a number of iterations that a loop with these
 * inputs cannot exceed. Fails if it finds none. */
rf_status rf_while_find_bounds(rf_graph *g, rf_function_list functions, const rf_edge *in,
                               rf_collection *bounds);

void rf_while_gradient(rf_graph *g, const rf_grad_args *args);

/* Within a function that is being built: the gradients with respect to `xs`, given those with
 * respect to `ys`. One that nothing flows to is zeros. */
rf_status rf_function_pull_back(rf_graph *f, const rf_edge *ys, const rf_edge *dys, size_t n_ys,
                                const rf_edge *xs, size_t n_xs, rf_edge *dxs);

/* What `edge` is an Identity of, as far as those wait for nothing. */
rf_edge rf_skip_identities(rf_edge edge);

#endif
