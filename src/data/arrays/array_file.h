/* The rows that one file holds of an array. */
#ifndef RF_DATA_ARRAY_FILE_H
#define RF_DATA_ARRAY_FILE_H

#include <stdatomic.h>

#include "data/arrays/source.h"

typedef struct rf_array_file {
    rf_open_file file;    /* which is open only while it is streamed */
    struct stat original; /* of the file that the path named at first */
    rf_rows rows;         /* within the array */
    rf_element_type type;
    rf_packing packing;
    int64_t offset; /* of plain rows; -1 if they must be unpacked */

    uint32_t checksum;           /* of the values, in the array's dtype, once it is streamed */
    _Atomic int64_t verified_at; /* the file's ctime, in nanoseconds, when they last had it */
} rf_array_file;

/* Notes what an open source is like. */
void rf_array_file_describe(const rf_data_source *source, int64_t first_row, rf_array_file *out);

/* Opens the source again, and fails if the file has changed. Close it even then. */
rf_status rf_array_file_reopen(const rf_array_file *file, const char *name, rf_data_source *source);

/* Keeps the source's file open, so that rows can be read from it in any order. */
rf_status rf_array_file_keep(rf_array_file *file, const rf_data_source *source);

/* Fills `rows` from the file's own row `first` on. Any thread may call it. */
rf_status rf_array_file_read(const rf_array_file *file, int64_t first, const rf_tensor *rows);

/* Fails if the file has been modified since it was kept, so call it after reading. A file that was
 * only renamed, replaced or removed is still there for us. `whole` describes the array. */
rf_status rf_array_file_check(rf_array_file *file, const rf_tensor *whole);

#endif
