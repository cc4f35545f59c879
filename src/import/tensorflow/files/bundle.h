/* A TensorFlow checkpoint, or "tensor bundle": PREFIX.index lists each tensor's type, place and
 * checksum, and PREFIX.data-00000-of-00001 and so on hold the elements. No other file is opened. */
#ifndef RF_IMPORT_TENSORFLOW_BUNDLE_H
#define RF_IMPORT_TENSORFLOW_BUNDLE_H

#include "tensor/tensor.h"

#define RF_BUNDLE_INDEX_SUFFIX ".index"
#define RF_SAVED_MODEL_VARIABLES "variables/variables" /* the prefix in a SavedModel */

typedef struct rf_bundle rf_bundle;

typedef struct rf_bundle_tensor {
    const char *key;
    /* Its variable's name. In TensorFlow 1 that is the key. In TensorFlow 2 the key is a path of
     * attributes, which is kept only where the name is missing or ambiguous. NULL for a copy. */
    const char *name;
    rf_tensor whole;   /* with no data */
    bool is_supported; /* we have its dtype and its rank, and any slices are whole rows */
    int64_t object;    /* its index in TensorFlow 2's graph of objects, or -1 */
    struct rf_bundle_slice *slices;
    size_t n_slices;
} rf_bundle_tensor;

/* Whether the path is a checkpoint's prefix, or its index. */
bool rf_bundle_recognize(const char *path);

/* Reads and verifies the index, and checks the data files' sizes. Errors: RF_ERR_FORMAT for damage;
 * RF_ERR_UNSUPPORTED; RF_ERR_IO. */
rf_status rf_bundle_open(const char *path, rf_bundle **out);
void rf_bundle_destroy(rf_bundle *bundle);

/* Whether `path` is, by any link, the index or a data file of a checkpoint that opens. */
bool rf_bundle_has_file(const char *checkpoint, const char *path);

/* NULL beyond the last. The slices of a partitioned variable follow it, as KEY/part_0 and so on. */
const rf_bundle_tensor *rf_bundle_at(const rf_bundle *bundle, size_t index);

/* NULL if it has no such key. */
const rf_bundle_tensor *rf_bundle_find(const rf_bundle *bundle, const char *key);

/* Fills `rows`, which have the tensor's dtype, from its row `first` on. Whatever they are part of
 * is verified, once. */
rf_status rf_bundle_read_rows(rf_bundle *bundle, const rf_bundle_tensor *tensor, int64_t first,
                              const rf_tensor *rows);

/* Verifies every supported tensor. */
rf_status rf_bundle_verify(rf_bundle *bundle);

#endif
