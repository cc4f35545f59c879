/* How a run knows that its imported model is still the one it began with. The order of nodes and
 * attributes does not count, since TensorFlow writes the same graph in many.
 *
 * The sum is over the nodes that the importer makes. So to lower an op in another way is to change
 * it, and runs that are stored must then still be recognised. */
#ifndef RF_TRAIN_MODEL_IMPORTED_CHECKSUM_H
#define RF_TRAIN_MODEL_IMPORTED_CHECKSUM_H

#include "train/model/imported/subgraph.h"

/* Start from 0, and add the evaluation path and then the training path. */
uint32_t rf_checksum_add_path(uint32_t sum, const rf_graph_path *path);

/* What 0.1.0 gave for the config's graph. That differs if the graph has a Merge. */
rf_status rf_checksum_of_first_release(const rf_config *config, const rf_dataset *data,
                                       uint32_t *out);

#endif
