/* The updates of an imported model whose config names none. */
#ifndef RF_TRAIN_MODEL_IMPORTED_UPDATES_H
#define RF_TRAIN_MODEL_IMPORTED_UPDATES_H

#include "import/tensorflow/files/file.h"
#include "train/config/graph.h"

/* The nodes of a MetaGraphDef's update_ops, and the writes of moving statistics that it leaves out,
 * as Keras 3 does. Refuses a model that reads a variable whose other updates would never run. The
 * file owns the names. */
rf_status rf_graph_file_updates(rf_graph_file *file, const rf_config *config,
                                const char *const **names, size_t *count);

/* Whether a list of variables and scopes, such as model.frozen, covers that variable. `list` may be
 * NULL. */
bool rf_name_is_listed(const rf_setting *list, const char *name);

#endif
