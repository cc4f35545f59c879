/* A TensorArray is one object, so in TensorFlow a read sees each write that it waits for. Our list
 * is a value, which has only the writes that made its flow. */
#ifndef RF_IMPORT_TENSORFLOW_CONTROL_ARRAY_FLOWS_H
#define RF_IMPORT_TENSORFLOW_CONTROL_ARRAY_FLOWS_H

#include "import/tensorflow/pending_node.h"

/* Refuses a read or a write of an array where the two would differ. */
rf_status rf_array_check_use(rf_pending_node *p);

#endif
