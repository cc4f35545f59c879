/* One array in one file, read from its first row to its last. */
#ifndef RF_DATA_SOURCE_H
#define RF_DATA_SOURCE_H

#include "data/elements.h"
#include "data/formats/netcdf.h"
#include "data/formats/stream.h"

typedef enum rf_file_format {
    RF_FORMAT_OTHER,        /* which may be a table */
    RF_FORMAT_ONE_ARRAY,    /* IDX, .npy, or an array that the path names */
    RF_FORMAT_NAMED_ARRAYS, /* .npz or HDF5 */
} rf_file_format;

/* By the file's content. `name` is as for rf_source_open().
 *
 * Errors: those of rf_stream_open(); RF_ERR_FORMAT for an empty file, or a format that is known
 * and not read. */
rf_status rf_file_format_of(const char *path, const char *name, rf_file_format *out);

/* The names by which an .npz or HDF5 file offers arrays, in `pool`; none for another format.
 * `known` is one of them, which tells an archive of arrays from an archive of one data file. */
rf_status rf_file_list_arrays(const char *path, const char *known, rf_pool *pool, rf_names *out);

typedef struct rf_data_source {
    const char *path;
    rf_array_header header;
    rf_element_type in_file; /* the header's type, unless HDF5 widens it on the way */
    rf_packing packing;
    rf_dtype dtype; /* of its values; RF_NO_DTYPE for text */
    int64_t offset; /* where stream->file has the rows, just as the header describes them; or -1 */

    bool has_ids; /* if the reader sets it, a uint64 from 2^63 on gives the int64 with its bits */

    int64_t rows_done;
    rf_stream *stream;
    rf_hdf5 *file;       /* NULL for other formats */
    const char *dataset; /* within that */
    char *unpacked;      /* all elements, if they are column-major and cannot be read in place */
    rf_pool pool;
} rf_data_source;

/* `name` (or NULL) picks the array from an HDF5 or .npz file, unless the path is FILE:NAME. Where
 * that NAME is a group, `name` is within it. The array has at least one element. Borrows both
 * texts. Close the source even after a failure. */
rf_status rf_source_open(const char *path, const char *name, rf_data_source *source);
rf_status rf_source_close(rf_data_source *source, rf_status status);

/* Fills `rows` with the next rows. Their dtype is the source's, or what rf_dtype_for_both() makes
 * of that. */
rf_status rf_source_read(rf_data_source *source, const rf_tensor *rows);

/* The same for text: one string in `pool` for each element of the next `count` rows. */
rf_status rf_source_read_texts(rf_data_source *source, int64_t count, rf_pool *pool,
                               const char **out);

/* All of an array, which may also be a scalar, have no elements or hold complex numbers. The data
 * lives in `pool`. */
rf_status rf_source_read_whole(const char *path, const char *name, rf_pool *pool, rf_tensor *out);

#endif
