/* A SavedModel's serving signature holds no dropout, and no batch norm as it is in training. */
#ifndef RF_TRAIN_MODEL_IMPORTED_SERVING_H
#define RF_TRAIN_MODEL_IMPORTED_SERVING_H

#include "train/model/imported/replica.h"

/* Refuses to train on that signature where the file shows that its program would have trained
 * otherwise, unless the config names the training step. The replica must have its variables. */
rf_status rf_replica_check_serving(const rf_replica *replica, const rf_graph_file *file);

/* One line on what a SavedModel trains as, where its file cannot show all of that; else NULL. */
const char *rf_replica_describe_saved(const rf_replica *replica, const rf_graph_file *file);

#endif
