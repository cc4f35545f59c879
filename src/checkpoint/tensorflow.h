/* A TensorFlow checkpoint, or a SavedModel's variables, as the contents of one of ours. */
#ifndef RF_CHECKPOINT_TENSORFLOW_H
#define RF_CHECKPOINT_TENSORFLOW_H

#include "checkpoint/format.h"

typedef struct rf_tf_checkpoint rf_tf_checkpoint;

/* Whether the path is a checkpoint's prefix or its .index, or a SavedModel's folder. */
bool rf_tf_checkpoint_recognize(const char *path);

/* Lists the tensors whose dtypes we have, by their variables' names. `pool` owns all. Close *out
 * even after a failure. */
rf_status rf_tf_checkpoint_open(const char *path, rf_pool *pool, rf_tf_checkpoint **out,
                                rf_contents *contents);
void rf_tf_checkpoint_close(rf_tf_checkpoint *checkpoint);

/* Fills `rows` from row `first` on of contents->tensors[index], whose dtype they must have. */
rf_status rf_tf_checkpoint_read_rows(rf_tf_checkpoint *checkpoint, size_t index, int64_t first,
                                     const rf_tensor *rows);

rf_status rf_tf_checkpoint_verify(rf_tf_checkpoint *checkpoint);

#endif
