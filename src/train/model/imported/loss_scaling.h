/* How an imported loss of one number changes with the size of the batch. */
#ifndef RF_TRAIN_MODEL_IMPORTED_LOSS_SCALING_H
#define RF_TRAIN_MODEL_IMPORTED_LOSS_SCALING_H

#include "train/model/imported/coupling.h"

typedef enum rf_loss_scaling {
    RF_SCALES_AS_MEAN,
    RF_SCALES_AS_SUM,
    RF_SCALES_OTHERWISE, /* as a sum plus a penalty does, or the root of a sum */
} rf_loss_scaling;

rf_status rf_loss_scaling_measure(const rf_graph_path *path, const rf_sized_paths *sized,
                                  const rf_coupling *coupling, rf_loss_scaling *out);

#endif
