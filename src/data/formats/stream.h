/* The bytes of a data file, in order, and unpacked on the way.
 *
 * A path may name a file, a pipe, or "-" for stdin. FILE:NAME names a member of a zip archive.
 * Without a name, an archive of one file stands for that file.
 *
 * What must be read out of order, or twice, is first copied to a temporary file: a pipe, and an
 * archive or an HDF5 file that is itself packed. Later streams use the same copy. */
#ifndef RF_DATA_FORMATS_STREAM_H
#define RF_DATA_FORMATS_STREAM_H

#include "data/formats/decoder.h"

#define RF_STREAM_HEAD 1024

/* Its users only read the fields. */
typedef struct rf_stream {
    rf_open_file file;    /* the one that the path names, or a copy */
    struct stat original; /* of the one that the path names */
    const char *name;     /* the NAME of FILE:NAME, unless it has picked a member; or NULL */
    bool is_named_member; /* the default name has picked a member */

    int64_t start, size; /* of its bytes in `file`; `start` is -1 if they are packed there */
    int64_t position;    /* how many have been read */
    rf_decoder *decoder; /* NULL for a plain file */
    bool has_ended;      /* a read has failed, or has come to the end */

    size_t head_size;
    uint8_t head[RF_STREAM_HEAD + 1]; /* its first bytes, followed by zeros */
} rf_stream;

/* Borrows `path`.
 *
 * Errors: RF_ERR_IO; RF_ERR_FORMAT; RF_ERR_NOT_FOUND if the path picks no member of an archive. */
rf_status rf_stream_open(const char *path, rf_stream **out);

/* For arrays. From an archive, `default_name` (or NULL) picks the member NAME or NAME.npy if the
 * path has no name. A name that no archive has used is left to the caller. */
rf_status rf_stream_open_array(const char *path, const char *default_name, rf_stream **out);

/* Fails if the stream still has a name. */
rf_status rf_stream_refuse_name(const rf_stream *stream);

void rf_stream_destroy(rf_stream *stream);

/* Closes the temporary copies. Each goes once no stream or array has it open. */
void rf_stream_forget_copies(void);

/* *count is less than `size` only at the end, by when any checksums have been compared.
 *
 * Errors: those of rf_decoder_read(); RF_ERR_IO at the end of a file that has changed. */
rf_status rf_stream_read(rf_stream *stream, void *data, size_t size, size_t *count);

/* Reads on to the end, and counts the bytes. */
rf_status rf_stream_drain(rf_stream *stream, size_t *count);

/* For the status of parsing the stream. If that has failed, and the file turns out to be damaged or
 * to have changed, gives that as the cause. */
rf_status rf_stream_blame(rf_stream *stream, rf_status status);

/* About how much has been read, from 0 to 1. */
double rf_stream_share(const rf_stream *stream);

static inline bool rf_stream_is_packed(const rf_stream *stream)
{
    return stream->start < 0;
}

/* The bytes that are left in a stream that is not packed. */
static inline size_t rf_stream_left(const rf_stream *stream)
{
    return (size_t)(stream->size - stream->position);
}

#endif
