/* One input's examples, from one file or from several in a row. The first axis counts them.
 *
 * A small array is kept in memory. A larger one is streamed: its rows are read when they are asked
 * for, through the page cache, which a host's ranks share. Unlike a mapping, that survives a file
 * that shrinks. Files that do not hold plain rows are first unpacked into a scratch file, once for
 * the host. Nothing can shrink that one, so a small array maps it.
 *
 * Threads: any number may read an array at once. */
#ifndef RF_DATA_ARRAY_H
#define RF_DATA_ARRAY_H

#include "data/names.h"
#include "tensor/tensor.h"

#define RF_ARRAY_MEMORY_LIMIT ((size_t)64 << 20)

typedef struct rf_array rf_array;

/* Recognises each format by the file's content: IDX or .npy, plain or gzipped; or HDF5 or .npz,
 * where `name` is the array. A type that we lack is widened where no value changes, and refused
 * otherwise. Each file has at least one example. The paths are borrowed.
 *
 * Errors, each naming the file: RF_ERR_IO if it cannot be read; RF_ERR_NOT_FOUND if it lacks the
 * array; RF_ERR_FORMAT if it is damaged, empty or of another kind; RF_ERR_SHAPE if its examples
 * differ from the first file's; RF_ERR_TYPE; RF_ERR_MEMORY. */
rf_status rf_array_open(rf_names files, const char *name, rf_array **out);

/* The same, but if unpacking the array into memory takes long, a thread does that. Reads wait for
 * it, and fail if it has. */
rf_status rf_array_begin(rf_names files, const char *name, rf_array **out);
rf_status rf_array_wait(const rf_array *array);

/* Takes over values.data, which came from malloc(), even if it fails. */
rf_status rf_array_adopt(rf_tensor values, rf_array **out);

void rf_array_destroy(rf_array *array);

/* The dtype and the whole shape, with no data. */
rf_tensor rf_array_describe(const rf_array *array);

bool rf_array_is_streamed(const rf_array *array);

/* Copies the examples rows[0..count) to `out`, one after another. Allocates nothing. */
rf_status rf_array_read_rows(const rf_array *array, const int64_t *rows, size_t count, void *out);

/* The same for consecutive examples. */
rf_status rf_array_read_run(const rf_array *array, rf_rows rows, void *out);

/* Of the dtype, the shape and the values, whatever format and however many files they came in. Of
 * more than 1 GiB of values, it covers that much, evenly spread. It is computed once. */
rf_status rf_array_checksum(rf_array *array, uint32_t *out);

#endif
