/* A file's bytes in order, unpacked on the way if it is gzipped; or those of a member of a zip
 * archive. */
#ifndef RF_DATA_FORMATS_STREAM_H
#define RF_DATA_FORMATS_STREAM_H

#include "base/status.h"

typedef struct rf_stream rf_stream;

typedef struct rf_zip_member {
    int64_t offset, packed_size; /* within the archive */
    bool deflated;
    uint32_t crc;
} rf_zip_member;

/* Borrows `path`. Errors: RF_ERR_IO, also for anything but a regular file. */
rf_status rf_stream_open(const char *path, rf_stream **out);
void rf_stream_destroy(rf_stream *stream);

/* Makes the stream of a plain file start again, as that of one member. */
rf_status rf_stream_enter(rf_stream *stream, rf_zip_member member);

/* *count is less than `size` only at the end, by when any checksums have been checked.
 *
 * Errors: RF_ERR_IO; RF_ERR_FORMAT if packed data is damaged, cut short or followed by more. */
rf_status rf_stream_read(rf_stream *stream, void *data, size_t size, size_t *count);

/* Reads on to the end, and counts the bytes. */
rf_status rf_stream_drain(rf_stream *stream, size_t *count);

bool rf_stream_is_packed(const rf_stream *stream);

/* The bytes that are left or, for a packed stream, the most that could be. */
size_t rf_stream_left(const rf_stream *stream);

/* Where in the file the next byte is, unless the stream is packed. */
int64_t rf_stream_offset(const rf_stream *stream);

/* Exactly `size` bytes of the file as it is stored. It leaves the stream where it is. */
rf_status rf_stream_read_at(const rf_stream *stream, int64_t offset, void *data, size_t size);

/* The same from any open file. Any thread may call it. Errors: RF_ERR_IO, also at the end. */
rf_status rf_read_at(int fd, const char *path, int64_t offset, void *data, size_t size);

#endif
