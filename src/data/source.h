/* One array in one file, read from its first row to its last. */
#ifndef RF_DATA_SOURCE_H
#define RF_DATA_SOURCE_H

#include "data/elements.h"
#include "data/formats/stream.h"
#include "hdf5/file.h"

typedef enum rf_file_format {
    RF_FORMAT_OTHER, /* which may be a table */
    RF_FORMAT_IDX,
    RF_FORMAT_NPY,
    RF_FORMAT_NPZ,
    RF_FORMAT_HDF5,
} rf_file_format;

/* By the file's content. Errors: RF_ERR_IO; RF_ERR_FORMAT for an empty file. */
rf_status rf_file_format_of(const char *path, rf_file_format *out);

typedef struct rf_source {
    const char *path, *name;
    rf_array_header header;
    int64_t offset; /* where the file has the rows, just as the header describes them; or -1 */

    int64_t rows_done;
    rf_hdf5 *file; /* this or the stream */
    rf_stream *stream;
    char *unpacked; /* all elements, if they are packed and column-major */
} rf_source;

/* `name` picks the array from an HDF5 or .npz file. It has at least one element. Borrows both
 * texts. Close the source even after a failure. */
rf_status rf_source_open(const char *path, const char *name, rf_source *source);
rf_status rf_source_close(rf_source *source, rf_status status);

/* Fills `rows`, whose dtype is as for rf_elements_convert(), with the next rows. */
rf_status rf_source_read(rf_source *source, const rf_tensor *rows);

#endif
