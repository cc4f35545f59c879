/* A trained model as a graph that stands alone: placeholders, constants and TensorFlow's ops. */
#ifndef RF_EXPORT_FREEZE_H
#define RF_EXPORT_FREEZE_H

#include "graph/graph.h"
#include "rankflow/checkpoint.h"

#define RF_OUTPUT_NAME "output"

/* What a format can hold besides those. */
typedef struct rf_export_target {
    bool has_recurrent_layers; /* otherwise they are unrolled */
} rf_export_target;

typedef struct rf_frozen {
    rf_graph *graph;  /* its last node is an Identity named RF_OUTPUT_NAME */
    rf_tensor output; /* its dtype, and all that is known of its shape */
    /* By input: the name of a type that no graph holds, such as "uint16", which the file is to take
     * and cast. The caller fills and releases it, for formats that can. */
    rf_map stored_types;
    bool takes_raw_values; /* the caller sets it likewise: names, lists and gaps are read inside */
} rf_frozen;

/* Keeps what `output` needs, with the checkpoint's values for the variables. Destroy out->graph
 * even after a failure.
 *
 * Errors: RF_ERR_UNSUPPORTED, before anything is read, if they would not fit in one message. */
rf_status rf_freeze_graph(rf_value output, rf_checkpoint *checkpoint, rf_export_target target,
                          rf_frozen *out);

/* Fills value->data. Refuses a stored variable of another dtype or shape. */
rf_status rf_read_frozen_variable(rf_checkpoint *checkpoint, const char *name,
                                  const rf_tensor *value);

/* Refuses an input whose name TensorFlow would. Release *bytes with free(). */
rf_status rf_frozen_write_graphdef(const rf_frozen *model, void **bytes, size_t *size);

#endif
