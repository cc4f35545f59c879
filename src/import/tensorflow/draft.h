/* One of the file's nodes on its way into the graph. */
#ifndef RF_IMPORT_TENSORFLOW_DRAFT_H
#define RF_IMPORT_TENSORFLOW_DRAFT_H

#include "import/tensorflow/importer.h"

typedef struct rf_draft {
    rf_importer *im;
    const rf_file_node *from;
    rf_import_entry *entry;
    rf_pool pool; /* lasts for this node */

    rf_import_tensor *given; /* by the file's input */
    rf_node_spec spec;
    rf_edge *in;    /* spec.in, with room for one more */
    rf_attr *attrs; /* spec.attrs */
} rf_draft;

rf_status rf_draft_check_arity(const rf_draft *d, size_t expected);

/* Sets `given` and the control inputs, or else the entry's state to UNTAKEN or FAILED. */
rf_status rf_draft_find_inputs(rf_draft *d);

/* Sets the spec's name, place, op and data inputs. */
rf_status rf_draft_connect(rf_draft *d);

/* Refuses any attribute that the op does not know. */
rf_status rf_draft_read_attrs(rf_draft *d);

/* Adds the spec's node, which then stands for the file's. */
rf_status rf_draft_add(rf_draft *d);

/* Makes `node` stand for the file's, with room for the caller to set so many outputs. */
rf_status rf_draft_finish(rf_draft *d, rf_node *node, size_t n_out);

/* Makes input 0 that output. A handle or a ref is no tensor here, so the node is only a NoOp for
 * its control inputs. */
rf_status rf_draft_pass_variable_on(rf_draft *d, size_t output, size_t n_out);

/* Each adds a node that the lowering needs, named after the draft and placed like it. */
rf_status rf_draft_add_part(rf_draft *d, const char *suffix, rf_node_spec spec, rf_edge *out);
rf_status rf_draft_add_constant(rf_draft *d, const char *suffix, rf_tensor value, rf_edge *out);

/* The lowerings in control.c. */
rf_status rf_lower_switch(rf_draft *d);
rf_status rf_lower_merge(rf_draft *d);
rf_status rf_lower_assert(rf_draft *d);

#endif
