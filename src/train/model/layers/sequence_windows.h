/* The layers max_pool1d, avg_pool1d, zero_padding1d and upsampling1d, which those for images also
 * are for a sequence. */
#ifndef RF_TRAIN_MODEL_LAYERS_SEQUENCE_WINDOWS_H
#define RF_TRAIN_MODEL_LAYERS_SEQUENCE_WINDOWS_H

#include "train/model/layers/layer.h"

/* rf_max_pool() or rf_avg_pool(). */
typedef rf_value rf_pooling(rf_graph *, rf_value, int64_t, int64_t, const rf_window_options *);

/* A stride of 0 is the size. */
rf_status rf_pool_sequence(const rf_layer *layer, rf_pooling *pool, int64_t size, int64_t stride,
                           rf_layer_output *out);
rf_status rf_pad_sequence(const rf_layer *layer, int64_t before, int64_t after,
                          rf_layer_output *out);
rf_status rf_upsample_sequence(const rf_layer *layer, int64_t size, rf_layer_output *out);

#endif
