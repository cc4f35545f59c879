/* A config's `model` where that is a graph of TensorFlow's. docs/tensorflow.md lists the keys.
 */
#ifndef RF_TRAIN_CONFIG_GRAPH_H
#define RF_TRAIN_CONFIG_GRAPH_H

#include "train/config/config.h"
#include "yaml/schema.h"

extern const rf_key rf_graph_model_keys[];

/* The model's key, or what model.training has in its place. NULL if there is neither. */
const rf_setting *rf_graph_config_setting(const rf_config *config, bool is_training,
                                          const char *key);

/* Checks that the model, the loss and the metrics fit together, and lists config->inputs. */
rf_status rf_graph_config_connect(rf_config *config);

#endif
