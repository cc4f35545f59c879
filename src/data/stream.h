/* A file's bytes in order, unpacked on the way if it is gzipped. */
#ifndef RF_DATA_STREAM_H
#define RF_DATA_STREAM_H

#include "base/status.h"

typedef struct rf_stream rf_stream;

/* Borrows `path`. Errors: RF_ERR_IO, also for anything but a regular file. */
rf_status rf_stream_open(const char *path, rf_stream **out);
void rf_stream_destroy(rf_stream *stream);

bool rf_stream_is_gzipped(const rf_stream *stream);

/* *count is less than `size` only at the end, by when a gzipped file's checksums have been checked.
 *
 * Errors: RF_ERR_IO; RF_ERR_FORMAT if the gzip data is damaged, cut short or followed by more. */
rf_status rf_stream_read(rf_stream *stream, void *data, size_t size, size_t *count);

#endif
