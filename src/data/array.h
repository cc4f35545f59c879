/* One input's examples, read from a file. The first axis counts the examples.
 *
 * Threads: one thread at a time per array. */
#ifndef RF_DATA_ARRAY_H
#define RF_DATA_ARRAY_H

#include "tensor/tensor.h"

typedef struct rf_array rf_array;

/* Recognises the format by the file's content: IDX, plain or gzipped, or HDF5, where `name` is the
 * dataset. A type that we lack is widened where no value changes, and refused otherwise. There is
 * at least one example.
 *
 * Errors, each naming the file: RF_ERR_IO if it cannot be read; RF_ERR_NOT_FOUND if it lacks the
 * dataset; RF_ERR_FORMAT if it is damaged, empty or of another kind; RF_ERR_TYPE; RF_ERR_MEMORY. */
rf_status rf_array_open(const char *path, const char *name, rf_array **out);
void rf_array_destroy(rf_array *array);

/* The dtype and the whole shape, with no data. */
rf_tensor rf_array_describe(const rf_array *array);

/* Copies the examples rows[0..count) to `out`, one after another. Allocates nothing. */
rf_status rf_array_read_rows(rf_array *array, const int64_t *rows, size_t count, void *out);

/* Of the dtype, the shape and the values, whatever format they came in. */
uint32_t rf_array_checksum(rf_array *array);

#endif
