/* The inside of an open checkpoint, model, plain HDF5 file, safetensors file or checkpoint of
 * TensorFlow's. */
#ifndef RF_CHECKPOINT_CHECKPOINT_H
#define RF_CHECKPOINT_CHECKPOINT_H

#include "base/file.h"
#include "base/map.h"
#include "checkpoint/pin.h"
#include "checkpoint/safetensors.h"
#include "checkpoint/segment.h"
#include "checkpoint/tensorflow.h"
#include "rankflow/checkpoint.h"

struct rf_checkpoint {
    const char *path;      /* as it was given */
    const char *file_path; /* of the index or the one file */
    rf_path folder;        /* that holds that file, and any shards */
    rf_pin pin;
    rf_hdf5 *file;
    rf_safetensors *safetensors;  /* in place of that */
    rf_tf_checkpoint *tensorflow; /* likewise */
    bool sealed;                  /* and found intact */
    rf_contents contents;
    rf_map by_name; /* of the tensors */
    bool *verified; /* one per shard */
    bool has_verified_segments;
    rf_segment_reader *reader; /* of the tensor that was read last, so that pieces follow on */
    rf_pool pool;
};

/* rf_checkpoint_open(), but with RF_ERR_NOT_FOUND for what never was a checkpoint or a model, which
 * leaves RF_ERR_FORMAT to mean damage. */
rf_status rf_checkpoint_load(const char *path, rf_checkpoint **out);

rf_status rf_checkpoint_find(const rf_checkpoint *checkpoint, const char *name,
                             const rf_stored_tensor **out);

/* Whether it has a variable of the name of `wanted` that can be restored to one like that. */
rf_status rf_checkpoint_check_fit(const rf_checkpoint *checkpoint, const rf_stored_tensor *wanted);

/* Checks the files that reading `rows` would need, unless that was done before. */
rf_status rf_checkpoint_verify_rows(rf_checkpoint *checkpoint, const rf_stored_tensor *tensor,
                                    rf_strided_rows rows);

/* Fills `rows` from the tensor's row `first` on, converting to their dtype. Verifies them first. */
rf_status rf_checkpoint_read_rows(rf_checkpoint *checkpoint, const rf_stored_tensor *tensor,
                                  int64_t first, const rf_tensor *rows);

/* The same for a key table, with the keys. A model's have the `last_seen` 0. */
rf_status rf_checkpoint_read_keyed(rf_checkpoint *checkpoint, const rf_stored_tensor *tensor,
                                   int64_t first, const rf_keyed_rows *out);

/* The same for the tensor's rows at `place`, with a few MiB of memory besides `rows`. */
rf_status rf_checkpoint_read_strided(rf_checkpoint *checkpoint, const rf_stored_tensor *tensor,
                                     rf_strided_rows place, const rf_tensor *rows);

#endif
