/* Makes RfCase nodes of the branches of an If, a Case, or a tf.cond of Switches and Merges.
 *
 * A branch's nodes are added to the graph like any others, but no run needs them. This keeps track
 * of the branch that each is in, and copies it into an RfCase when something outside needs it:
 *
 *   - a Merge, or the results of an If;
 *   - a node that no function can hold, above all a write. That stays outside, on its variable's
 *     task. An RfCase gives it its operands, and a guard that tells whether the branch is taken.
 *
 * So one conditional may become several nodes. Work that they share gets an RfCase of its own. */
#ifndef RF_IMPORT_TENSORFLOW_CONTROL_BRANCHES_H
#define RF_IMPORT_TENSORFLOW_CONTROL_BRANCHES_H

#include "import/tensorflow/importer.h"

typedef struct rf_conditional rf_conditional;

typedef struct rf_side {
    rf_conditional *of;
    size_t which;
} rf_side;

struct rf_conditional {
    const rf_side *parent; /* NULL for none */
    rf_edge index;         /* that chooses the side */
    rf_node_list after;    /* what all its sides wait for */
    rf_side *sides;
    size_t count;
    size_t first;   /* no earlier node is in it */
    size_t scope;   /* see rf_branch_scope */
    bool is_closed; /* nothing more will be needed of it */
    rf_conditional *previous;
};

/* A loop's body knows nothing of the branches around the loop. */
typedef struct rf_branch_scope {
    size_t first;        /* its first node; 0 outside all loops */
    const rf_side *open; /* that new nodes are in, whatever their inputs; or NULL */
} rf_branch_scope;

/* All importers of one graph share one. */
struct rf_branches {
    rf_graph *g;
    bool is_for_training;
    rf_pool pool;
    RF_VECTOR(struct rf_branch_facts) of; /* by node */
    rf_conditional *last;
    rf_branch_scope scope;
};

void rf_branches_release(rf_branches *b);

/* ---- Where nodes are. A node is in the innermost branch of its inputs. ---- */

/* Sets the scope of the nodes that are added from now on. */
rf_status rf_branches_set_scope(rf_branches *b, rf_branch_scope scope);

/* The side that such a node would be in; NULL for none. */
rf_status rf_branches_find_side(rf_branches *b, const rf_node_spec *spec, const rf_side **out);

/* Puts the nodes from `first` on in that side, whatever their inputs. */
rf_status rf_branches_assign(rf_branches *b, size_t first, const rf_side *side);

/* A new conditional of `count` sides. */
rf_status rf_branches_open(rf_branches *b, const rf_side *parent, rf_edge index, size_t count,
                           rf_conditional **out);

/* The side, or one around it, that this very predicate has chosen; NULL if there is none. */
const rf_side *rf_branches_find_choice(const rf_branches *b, const rf_side *side,
                                       rf_edge predicate);

/* The conditional of a Switch, which it shares with all others on that predicate. */
rf_status rf_branches_switch(rf_branches *b, const rf_side *parent, rf_edge predicate,
                             rf_conditional **out);

/* ---- Leaving. `user` is the file's node that is being added, or NULL. ---- */

/* Adds the RfCase that gives `count` results of each side in turn. */
rf_status rf_branches_join(rf_importer *im, const rf_file_node *user, rf_conditional *c,
                           const char *name, const rf_edge *results, size_t count, rf_node **out);

/* Replaces tensors of the side by ones outside all branches, which are zeros or blank if it is not
 * taken. `values` has room for one more: a bool that is true if it is, once `after` has run. */
rf_status rf_branches_leave(rf_importer *im, const rf_file_node *user, const rf_side *side,
                            const char *name, rf_node_list after, rf_edge *values, size_t count);

/* Notes a node that counts as being in the side, although it runs outside. */
rf_status rf_branches_note_lifted(rf_branches *b, rf_node *node, const rf_side *side);

/* For a write that is about to be added: has all nodes in branches read the variable before it. */
rf_status rf_branches_read_now(rf_importer *im, const rf_file_node *user, const rf_node *variable);

/* ---- lift.c ---- */

/* rf_node_try_compose(), for a node that may be in a branch, and may use variables. */
rf_status rf_importer_add(rf_importer *im, const rf_file_node *user, rf_node_spec spec,
                          rf_node **out);

/* Replaces a tensor or a node in a branch by one that a run can ask for. */
rf_status rf_importer_expose(rf_importer *im, rf_edge *edge);

#endif
