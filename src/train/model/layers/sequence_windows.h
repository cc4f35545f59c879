/* The layers zero_padding1d and upsampling1d, which zero_padding and upsampling also are for a
 * sequence. */
#ifndef RF_TRAIN_MODEL_LAYERS_SEQUENCE_WINDOWS_H
#define RF_TRAIN_MODEL_LAYERS_SEQUENCE_WINDOWS_H

#include "train/model/layers/layer.h"

rf_status rf_pad_sequence(const rf_layer *layer, int64_t before, int64_t after,
                          rf_layer_output *out);
rf_status rf_upsample_sequence(const rf_layer *layer, int64_t size, rf_layer_output *out);

#endif
