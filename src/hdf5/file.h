/* The one doorway to HDF5, which may be built without thread safety. Every call takes one lock, and
 * moves a few MiB at most before it lets other threads in. None takes a file lock or prints.
 *
 * A `name` is a path within the file, such as "variables/fc1/kernel". Bools and complex numbers are
 * stored as h5py stores them. Messages start with the file's path.
 *
 * Threads: one thread at a time per file, and never the service thread.
 * Errors:  RF_ERR_IO in writing, and where the system fails. Otherwise RF_ERR_FORMAT unless stated.
 */
#ifndef RF_HDF5_FILE_H
#define RF_HDF5_FILE_H

#include "tensor/tensor.h"

typedef struct rf_hdf5 rf_hdf5;

typedef RF_VECTOR(const char *) rf_hdf5_names;

/* How many of the tensor's rows make a few MiB. At least one. */
int64_t rf_hdf5_rows_per_piece(const rf_tensor *tensor);

/* Frees the file, and for a new one flushes it to the disk. Returns `status`, with its message, if
 * that is a failure, and otherwise its own. NULL is harmless. */
rf_status rf_hdf5_close(rf_hdf5 *file, rf_status status);

/* ---- Reading ---- */

/* Whether the file has HDF5's signature, be the rest intact or not. */
rf_status rf_hdf5_recognize(const char *path, bool *out);
rf_status rf_hdf5_recognize_open(int fd, const char *path, bool *out);

rf_status rf_hdf5_open(const char *path, rf_hdf5 **out);

/* For a file that only a descriptor reaches. `path` is for messages. */
rf_status rf_hdf5_open_unnamed(int fd, const char *path, rf_hdf5 **out);

rf_status rf_hdf5_has(rf_hdf5 *file, const char *name, bool *out);
rf_status rf_hdf5_has_attribute(rf_hdf5 *file, const char *name, const char *key, bool *out);

/* Appends the datasets below `group`, at any depth, by their names within it, which `pool` owns. */
rf_status rf_hdf5_list(rf_hdf5 *file, const char *group, rf_pool *pool, rf_hdf5_names *names);

/* The dataset's shape, and the narrowest dtype that holds its type: float32 for float16, int32 for
 * uint16, and int64 for uint32 and uint64. Errors: RF_ERR_TYPE if there is none. */
rf_status rf_hdf5_describe(rf_hdf5 *file, const char *name, rf_tensor *out);

/* The same, but bfloat16 or float16 stays what it is if it is stored as we write it. */
rf_status rf_hdf5_describe_own(rf_hdf5 *file, const char *name, rf_tensor *out);

/* An element as it is stored: its bytes, and its kind as in NumPy, 'i', 'u' or 'f', or else 0. */
rf_status rf_hdf5_describe_element(rf_hdf5 *file, const char *name, char *kind, size_t *size);

/* Refuses a dataset whose values are not all in the file, where HDF5 would make up the rest. */
rf_status rf_hdf5_check_stored(rf_hdf5 *file, const char *name);

/* Where the file holds a dataset's values in one run, just as its dtype lies in memory; or -1. */
rf_status rf_hdf5_locate(rf_hdf5 *file, const char *name, int64_t *offset);

/* Fills `rows` from the dataset's row `first` on, converting to their dtype.
 * Errors: RF_ERR_TYPE for a value beyond that dtype's range. */
rf_status rf_hdf5_read_rows(rf_hdf5 *file, const char *name, int64_t first, const rf_tensor *rows);

/* The same for ids, of which only the bits matter: a uint64 from 2^63 on is a negative int64. */
rf_status rf_hdf5_read_ids(rf_hdf5 *file, const char *name, int64_t first, const rf_tensor *rows);

/* Each reads all of a dataset, a text or an attribute into `pool`. */
rf_status rf_hdf5_read(rf_hdf5 *file, const char *name, rf_pool *pool, rf_tensor *out);
rf_status rf_hdf5_read_text(rf_hdf5 *file, const char *name, rf_pool *pool, const char **out);
rf_status rf_hdf5_read_attribute(rf_hdf5 *file, const char *name, const char *key, rf_pool *pool,
                                 rf_tensor *out);

/* An attribute that is one string. Errors: RF_ERR_TYPE if it is not. */
rf_status rf_hdf5_read_text_attribute(rf_hdf5 *file, const char *name, const char *key,
                                      rf_pool *pool, const char **out);

/* Whether the dataset holds strings, or an enumeration other than bool; and its shape. */
rf_status rf_hdf5_describe_texts(rf_hdf5 *file, const char *name, bool *has_texts, rf_shape *shape);

/* Those strings, or the names of the enumeration's members, for each element of some rows. */
rf_status rf_hdf5_read_text_rows(rf_hdf5 *file, const char *name, rf_rows rows, rf_pool *pool,
                                 const char **out);

/* ---- Writing, in the format of HDF5 1.10. The groups above a name are made as needed. ---- */

/* Replaces any file at `path`. The same calls always give the same bytes. */
rf_status rf_hdf5_create(const char *path, rf_hdf5 **out);

rf_status rf_hdf5_add_group(rf_hdf5 *file, const char *name);
rf_status rf_hdf5_write(rf_hdf5 *file, const char *name, const rf_tensor *tensor);
rf_status rf_hdf5_write_text(rf_hdf5 *file, const char *name, const char *text);
rf_status rf_hdf5_write_attribute(rf_hdf5 *file, const char *name, const char *key,
                                  const rf_tensor *tensor);

/* A dataset with the dtype and shape of `whole`, all of whose rows are to be written later. */
rf_status rf_hdf5_declare(rf_hdf5 *file, const char *name, const rf_tensor *whole);
rf_status rf_hdf5_write_rows(rf_hdf5 *file, const char *name, int64_t first, const rf_tensor *rows);

/* The same for texts of a fixed length. They are given as uint8 with a further, last axis, along
 * which each is UTF-8, padded with NULs. */
rf_status rf_hdf5_declare_texts(rf_hdf5 *file, const char *name, const rf_tensor *whole);
rf_status rf_hdf5_write_text_rows(rf_hdf5 *file, const char *name, int64_t first,
                                  const rf_tensor *rows);

/* Some rows of a virtual dataset: all of the dataset of the same name in a file beside this one. */
typedef struct rf_hdf5_part {
    rf_short_text file;
    rf_strided_rows rows;
} rf_hdf5_part;

/* A virtual dataset. Neither `name` nor the files' names may have a %, which HDF5 would expand. */
rf_status rf_hdf5_join(rf_hdf5 *file, const char *name, const rf_tensor *whole,
                       const rf_hdf5_part *parts, size_t count);

/* Of the library that is loaded: "1.10.8". */
rf_short_text rf_hdf5_version(void);

#endif
