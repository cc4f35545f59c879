/* Keeps an imported model's results the same for any number of workers. What the graph takes over
 * its batch, workers take over all their shares; what they cannot combine is refused. */
#ifndef RF_TRAIN_MODEL_IMPORTED_WHOLE_BATCH_H
#define RF_TRAIN_MODEL_IMPORTED_WHOLE_BATCH_H

#include "train/model/imported/coupling.h"

typedef struct rf_whole_batch {
    const rf_coupled_node *of; /* by the path's node; NULL if each worker keeps to its share */
    /* Otherwise only fused batch norms are combined, since the optimizer's mean of the workers'
     * gradients does the same for the loss's reduction at no cost. */
    bool combines_all;
    rf_value share, whole; /* float32 numbers of examples; the caller sets `share` */
} rf_whole_batch;

rf_status rf_whole_batch_plan(const rf_config *config, rf_graph_path *path, rf_whole_batch *out);

/* The number of examples that the path's sums are over. */
rf_value rf_whole_batch_examples(rf_graph *g, rf_whole_batch *batch);

rf_combination rf_whole_batch_combination(const rf_whole_batch *batch, const rf_node *old);

/* For a copy's visitor: the first before it copies a node, and the second afterwards. */
void rf_whole_batch_adjust_inputs(rf_graph *g, rf_whole_batch *batch, const rf_node *old,
                                  rf_value *in);
void rf_whole_batch_combine(rf_copy *copy, rf_whole_batch *batch, const rf_node *old);

#endif
