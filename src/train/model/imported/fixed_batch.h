/* Training a graph whose file fixes the batch size.
 *
 * An exporter then builds that size into constants: the shapes that tensors are reshaped to or
 * filled in, and zeros such as a recurrent layer's first state. Each copy of the path puts the true
 * size in their place. For a batch of the file's size that changes nothing. So if the result takes
 * every size and keeps the examples apart, it computes for each example what the file does. */
#ifndef RF_TRAIN_MODEL_IMPORTED_FIXED_BATCH_H
#define RF_TRAIN_MODEL_IMPORTED_FIXED_BATCH_H

#include "train/model/imported/coupling.h"

/* For a path that was imported at the file's size. What follows from the shapes of its tensors is
 * then known, and copies would take that for a constant. Afterwards they compute it. */
rf_status rf_fixed_batch_forget_shapes(rf_graph_path *path);

/* For before the probe. Noise for a batch of one would pass it, and be the same for all examples.
 */
rf_status rf_fixed_batch_free_noise(rf_graph_path *path);

/* For a path with a `fixed_input` that has failed its probe. What this cannot free is left for the
 * next probe to refuse. */
rf_status rf_fixed_batch_free(rf_graph_path *path);

/* For a visitor, before it copies the node. */
void rf_fixed_batch_adjust_inputs(const rf_graph_path *path, rf_copy *copy, const rf_node *old,
                                  rf_value *in);

/* Refuses a path whose examples meet in a way that may depend on the file's batch size. */
rf_status rf_fixed_batch_check(const rf_config *config, const rf_graph_path *path,
                               const rf_coupling *coupling);

#endif
