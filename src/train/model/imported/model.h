/* A config's imported graph as a model: what forward.h is for layers. */
#ifndef RF_TRAIN_MODEL_IMPORTED_MODEL_H
#define RF_TRAIN_MODEL_IMPORTED_MODEL_H

#include "train/model/forward.h"

/* Reads the file that the config names or, for a trained model, the graph that it holds. `inputs`
 * has one for each of the data's. */
rf_status rf_graph_model_build(rf_graph *g, const rf_config *config, const rf_dataset *data,
                               const rf_forward_input *inputs, rf_forward *out);

#endif
