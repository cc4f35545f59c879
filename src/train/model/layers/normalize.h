/* How the statistics of a graph's `normalize` layers are found. */
#ifndef RF_TRAIN_MODEL_LAYERS_NORMALIZE_H
#define RF_TRAIN_MODEL_LAYERS_NORMALIZE_H

#include "train/model/layers/layer.h"

/* A collection with these values of each layer, in the layers' order. */
#define RF_NORMALIZE_LAYERS "normalize"
enum {
    RF_NORMALIZE_INPUT,
    RF_NORMALIZE_MASK, /* whether each row of the input is real */
    RF_NORMALIZE_MEAN,
    RF_NORMALIZE_VARIANCE,
    RF_NORMALIZE_VALUES
};

#endif
