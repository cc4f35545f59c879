/* The traces that Keras leaves of regularizers, added losses, constraints and frozen layers. No
 * signature has them. Keras 3, and Keras 2's export(), leave none of those that act on weights
 * alone. */
#ifndef RF_IMPORT_TENSORFLOW_FILES_SAVED_PENALTIES_H
#define RF_IMPORT_TENSORFLOW_FILES_SAVED_PENALTIES_H

#include "import/tensorflow/files/saved_model.h"
#include "import/tensorflow/files/saved_model.pb-c.h"

/* Sets the model's `penalty`, `constraint`, `has_configs` and `hides_frozen`. `folder` may be
 * NULL. */
rf_status rf_saved_penalties_find(const RfPb__SavedObjects *objects, const char *folder,
                                  rf_saved_model *model);

/* Whether the node makes one number of a tensor. If no output needs that, it was meant for the
 * loss.
 */
bool rf_file_node_is_total(const rf_file_node *node);

#endif
