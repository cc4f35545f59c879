/* This drives inflate() itself, because gzread() ignores whatever follows the gzip data. */
#include "data/stream.h"

#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <zlib.h>

#include "base/memory.h"

#define GZIP_MAGIC "\037\213"
#define GZIP_ONLY (MAX_WBITS + 16) /* for inflateInit2() */

struct rf_stream {
    const char *path;
    FILE *file;
    bool gzipped;
    bool between_members; /* a gzipped file may be several, joined end to end */
    z_stream zlib;        /* its next_in and avail_in serve plain files too */
    unsigned char input[64 << 10];
};

static rf_status refill(rf_stream *stream)
{
    if (stream->zlib.avail_in)
        return RF_OK;
    stream->zlib.next_in = stream->input;
    stream->zlib.avail_in = (uInt)fread(stream->input, 1, sizeof stream->input, stream->file);
    return ferror(stream->file) ? rf_error_errno(RF_ERR_IO, "cannot read %s", stream->path) : RF_OK;
}

static rf_status start(rf_stream *stream)
{
    struct stat info;
    if (stat(stream->path, &info) == 0 && !S_ISREG(info.st_mode))
        return rf_error(RF_ERR_IO, "%s is %s", stream->path,
                        S_ISDIR(info.st_mode) ? "a folder, not a file" : "not a regular file");
    stream->file = fopen(stream->path, "rbe");
    if (!stream->file)
        return rf_error_errno(RF_ERR_IO, "cannot read %s", stream->path);
    RF_TRY(refill(stream));
    if (memcmp(stream->input, GZIP_MAGIC, strlen(GZIP_MAGIC)) != 0)
        return RF_OK;
    if (inflateInit2(&stream->zlib, GZIP_ONLY) != Z_OK)
        return rf_error(RF_ERR_MEMORY, "out of memory: cannot unpack %s", stream->path);
    stream->gzipped = true;
    return RF_OK;
}

rf_status rf_stream_open(const char *path, rf_stream **out)
{
    rf_stream *stream = rf_alloc(1, sizeof *stream);
    if (!stream)
        return RF_ERR_MEMORY;
    stream->path = path;
    rf_status status = start(stream);
    if (status == RF_OK)
        *out = stream;
    else
        rf_stream_destroy(stream);
    return status;
}

void rf_stream_destroy(rf_stream *stream)
{
    if (!stream)
        return;
    if (stream->gzipped)
        inflateEnd(&stream->zlib);
    if (stream->file)
        fclose(stream->file);
    free(stream);
}

bool rf_stream_is_gzipped(const rf_stream *stream)
{
    return stream->gzipped;
}

static void copy_some(z_stream *zlib)
{
    uInt count = RF_MIN(zlib->avail_in, zlib->avail_out);
    memcpy(zlib->next_out, zlib->next_in, count);
    zlib->next_in += count;
    zlib->avail_in -= count;
    zlib->next_out += count;
}

static rf_status unpack_some(rf_stream *stream)
{
    z_stream *zlib = &stream->zlib;
    if (stream->between_members && zlib->next_in[0] != GZIP_MAGIC[0])
        return rf_error(RF_ERR_FORMAT, "%s has stray bytes after its gzip data", stream->path);
    if (stream->between_members)
        inflateReset(zlib);
    int result = inflate(zlib, Z_NO_FLUSH);
    stream->between_members = result == Z_STREAM_END;
    if (result == Z_OK || result == Z_STREAM_END)
        return RF_OK;
    if (result == Z_BUF_ERROR)
        return rf_error(RF_ERR_FORMAT, "%s is truncated: its gzip data ends early", stream->path);
    return rf_error(result == Z_MEM_ERROR ? RF_ERR_MEMORY : RF_ERR_FORMAT,
                    "%s is damaged: cannot unpack its gzip data: %s", stream->path,
                    zlib->msg ? zlib->msg : zError(result));
}

rf_status rf_stream_read(rf_stream *stream, void *data, size_t size, size_t *count)
{
    z_stream *zlib = &stream->zlib;
    size_t done = 0;
    while (done < size) {
        RF_TRY(refill(stream));
        if (!zlib->avail_in && (!stream->gzipped || stream->between_members))
            break;
        zlib->next_out = (Bytef *)data + done;
        zlib->avail_out = (uInt)RF_MIN(size - done, UINT_MAX);
        if (stream->gzipped)
            RF_TRY(unpack_some(stream));
        else
            copy_some(zlib);
        done = (size_t)(zlib->next_out - (Bytef *)data);
    }
    *count = done;
    return RF_OK;
}
