/* One of the file's nodes on its way into the graph. */
#ifndef RF_IMPORT_TENSORFLOW_PENDING_NODE_H
#define RF_IMPORT_TENSORFLOW_PENDING_NODE_H

#include "import/tensorflow/importer.h"

typedef struct rf_pending_node {
    rf_importer *im;
    const rf_file_node *from;
    rf_import_entry *entry;
    rf_pool pool; /* lasts for this node */

    rf_import_tensor *given; /* by the file's input */
    rf_node_spec spec;
    rf_edge *in;    /* spec.in, with room for one more */
    rf_attr *attrs; /* spec.attrs */
} rf_pending_node;

rf_status rf_pending_check_arity(const rf_pending_node *p, size_t expected);

/* Sets `given` and the control inputs, or else the entry's state to UNTAKEN or FAILED. */
rf_status rf_pending_find_inputs(rf_pending_node *p);

/* The read of a ref variable that input 0 is, or NULL. A Switch or an Enter passes that on, so that
 * a reader in a branch or a loop sees the writes that it waits for, as one outside does. */
rf_node *rf_pending_passed_alias(const rf_pending_node *p);

/* Sets the spec's name, place, op and data inputs. */
rf_status rf_pending_connect(rf_pending_node *p);

/* Refuses any attribute that the op does not know. */
rf_status rf_pending_read_attrs(rf_pending_node *p);

/* Adds the spec's node, which then stands for the file's. */
rf_status rf_pending_add(rf_pending_node *p);

/* Makes `node` stand for the file's, with room for the caller to set so many outputs. */
rf_status rf_pending_finish(rf_pending_node *p, rf_node *node, size_t n_out);

/* Makes input 0 that output. A handle or a ref is no tensor here, so the node is only a NoOp for
 * its control inputs. */
rf_status rf_pending_pass_variable_on(rf_pending_node *p, size_t output, size_t n_out);

/* Each adds a node that the lowering needs, named after the pending node and placed like it. */
rf_status rf_pending_add_part(rf_pending_node *p, const char *suffix, rf_node_spec spec,
                              rf_edge *out);
rf_status rf_pending_add_constant(rf_pending_node *p, const char *suffix, rf_tensor value,
                                  rf_edge *out);

/* The lowerings in control.c. */
rf_status rf_lower_switch(rf_pending_node *p);
rf_status rf_lower_merge(rf_pending_node *p);
rf_status rf_lower_assert(rf_pending_node *p);

/* In bodies.c. */
rf_status rf_lower_if(rf_pending_node *p);
rf_status rf_lower_case(rf_pending_node *p);
rf_status rf_lower_while(rf_pending_node *p);

/* In frames.c. It needs only `im`, `from` and `entry`. */
rf_status rf_lower_exit(rf_pending_node *p);

/* In lists.c. */
rf_status rf_lower_list_op(rf_pending_node *p);
rf_status rf_lower_list_length(rf_pending_node *p);
rf_status rf_lower_array(rf_pending_node *p);
rf_status rf_lower_opaque(rf_pending_node *p);

/* In gradients.c. */
rf_status rf_lower_gradients(rf_pending_node *p);

/* In custom_gradient.c. */
rf_status rf_lower_identity_n(rf_pending_node *p);

#endif
