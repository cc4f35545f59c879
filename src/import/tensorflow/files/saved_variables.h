/* What a SavedModel says of its variables: where each one's value is, its name in the program that
 * saved it, and whether that program trained it. */
#ifndef RF_IMPORT_TENSORFLOW_SAVED_VARIABLES_H
#define RF_IMPORT_TENSORFLOW_SAVED_VARIABLES_H

#include "import/tensorflow/files/bundle.h"
#include "import/tensorflow/files/file.h"
#include "import/tensorflow/files/saved_model.pb-c.h"

typedef struct rf_saved_variable {
    const rf_bundle_tensor *stored; /* or NULL */
    bool is_partition;
    int64_t first_row; /* in that tensor */

    /* Only TensorFlow 2's objects tell these. */
    const char *name;  /* or NULL */
    bool is_weight;    /* it was made to be trained, even if it is frozen now */
    bool is_trainable; /* and is not frozen */
} rf_saved_variable;

/* Sets the entries of `of`, by the linked file's node, that are variables. */
rf_status rf_saved_variables_find(rf_graph_file *file, const RfPb__SavedGraph *saved,
                                  const rf_bundle *bundle, rf_saved_variable *of);

/* The variable's value, in file->pool. */
rf_status rf_saved_variable_read(rf_graph_file *file, rf_bundle *bundle, const rf_file_node *node,
                                 const rf_saved_variable *variable, RfPb__Tensor *out);

#endif
