/* The directory of a zip archive, zip64 too. NumPy's .npz is an archive of .npy files. */
#ifndef RF_DATA_FORMATS_ZIP_H
#define RF_DATA_FORMATS_ZIP_H

#include "base/memory.h"
#include "data/formats/stream.h"

typedef struct rf_zip_entry {
    const char *name;
    unsigned flags, method;
    uint32_t crc;
    uint64_t packed_size, header_offset;
} rf_zip_entry;

/* Takes the stream of a plain file that has not been read from. `pool` owns the result. */
rf_status rf_zip_list(const char *path, const rf_stream *stream, rf_pool *pool,
                      rf_zip_entry **entries, size_t *count);

/* Makes that stream the entry's. */
rf_status rf_zip_enter(const char *path, rf_stream *stream, const rf_zip_entry *entry);

#endif
