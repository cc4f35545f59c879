/* This drives inflate() itself, because gzread() ignores whatever follows the gzip data. */
#include "data/formats/stream.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>
#include <zlib.h>

#include "base/memory.h"

#define GZIP_MAGIC "\037\213"
#define GZIP_ONLY (MAX_WBITS + 16) /* for inflateInit2() */
#define BARE_DEFLATE (-MAX_WBITS)
#define BEST_RATIO 1032 /* that deflate can reach */

struct rf_stream {
    const char *path;
    int fd;
    int64_t next, end; /* the bytes of the file that have yet to enter `input` */
    bool packed;
    bool between_parts; /* a gzipped file may be several, joined end to end */
    bool in_zip;
    uLong crc, expected_crc; /* of a zip member */
    z_stream zlib;           /* its next_in and avail_in serve plain files too */
    unsigned char input[64 << 10];
};

rf_status rf_read_at(int fd, const char *path, int64_t offset, void *data, size_t size)
{
    for (size_t done = 0; done < size;) {
        ssize_t count = pread(fd, (char *)data + done, size - done, offset + (int64_t)done);
        if (count < 0 && errno != EINTR)
            return rf_error_errno(RF_ERR_IO, "cannot read %s", path);
        if (count == 0)
            return rf_error(RF_ERR_IO, "%s has become shorter while it was being read", path);
        done += (size_t)RF_MAX(count, 0);
    }
    return RF_OK;
}

rf_status rf_stream_read_at(const rf_stream *stream, int64_t offset, void *data, size_t size)
{
    return rf_read_at(stream->fd, stream->path, offset, data, size);
}

static rf_status refill(rf_stream *stream)
{
    if (stream->zlib.avail_in)
        return RF_OK;
    size_t size = RF_MIN(sizeof stream->input, (size_t)(stream->end - stream->next));
    RF_TRY(rf_stream_read_at(stream, stream->next, stream->input, size));
    stream->next += (int64_t)size;
    stream->zlib.next_in = stream->input;
    stream->zlib.avail_in = (uInt)size;
    return RF_OK;
}

static rf_status start_unpacking(rf_stream *stream, int format)
{
    if (inflateInit2(&stream->zlib, format) != Z_OK)
        return rf_error(RF_ERR_MEMORY, "out of memory: cannot unpack %s", stream->path);
    stream->packed = true;
    return RF_OK;
}

static rf_status start(rf_stream *stream)
{
    struct stat info;
    stream->fd = open(stream->path, O_RDONLY | O_CLOEXEC | O_NONBLOCK); /* a pipe would wait */
    if (stream->fd < 0 || fstat(stream->fd, &info) != 0)
        return rf_error_errno(RF_ERR_IO, "cannot read %s", stream->path);
    if (!S_ISREG(info.st_mode))
        return rf_error(RF_ERR_IO, "%s is %s", stream->path,
                        S_ISDIR(info.st_mode) ? "a folder, not a file" : "not a regular file");
    stream->end = info.st_size;
    RF_TRY(refill(stream));
    bool gzipped = memcmp(stream->input, GZIP_MAGIC, strlen(GZIP_MAGIC)) == 0;
    return gzipped ? start_unpacking(stream, GZIP_ONLY) : RF_OK;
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
    if (stream->packed)
        inflateEnd(&stream->zlib);
    if (stream->fd >= 0)
        close(stream->fd);
    free(stream);
}

rf_status rf_stream_enter(rf_stream *stream, rf_zip_member member)
{
    stream->next = member.offset;
    stream->end = member.offset + member.packed_size;
    stream->zlib.avail_in = 0;
    stream->in_zip = true;
    stream->expected_crc = member.crc;
    return member.deflated ? start_unpacking(stream, BARE_DEFLATE) : RF_OK;
}

bool rf_stream_is_packed(const rf_stream *stream)
{
    return stream->packed;
}

int64_t rf_stream_offset(const rf_stream *stream)
{
    return stream->next - stream->zlib.avail_in;
}

size_t rf_stream_left(const rf_stream *stream)
{
    const size_t held_back = 16; /* inflate() may have taken a few bytes ahead */
    size_t stored = (size_t)(stream->end - rf_stream_offset(stream));
    return stream->packed ? (stored + held_back) * BEST_RATIO : stored;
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
    const char *kind = stream->in_zip ? "zip" : "gzip";
    if (stream->between_parts && (stream->in_zip || zlib->next_in[0] != GZIP_MAGIC[0]))
        return rf_error(RF_ERR_FORMAT, "%s has stray bytes after its %s data", stream->path, kind);
    if (stream->between_parts)
        inflateReset(zlib);
    int result = inflate(zlib, Z_NO_FLUSH);
    stream->between_parts = result == Z_STREAM_END;
    if (result == Z_OK || result == Z_STREAM_END)
        return RF_OK;
    if (result == Z_BUF_ERROR)
        return rf_error(RF_ERR_FORMAT, "%s is truncated: its %s data ends early", stream->path,
                        kind);
    return rf_error(result == Z_MEM_ERROR ? RF_ERR_MEMORY : RF_ERR_FORMAT,
                    "%s is damaged: cannot unpack its %s data: %s", stream->path, kind,
                    zlib->msg ? zlib->msg : zError(result));
}

rf_status rf_stream_read(rf_stream *stream, void *data, size_t size, size_t *count)
{
    z_stream *zlib = &stream->zlib;
    size_t done = 0;
    while (done < size) {
        RF_TRY(refill(stream));
        if (!zlib->avail_in && (!stream->packed || stream->between_parts))
            break;
        zlib->next_out = (Bytef *)data + done;
        zlib->avail_out = (uInt)RF_MIN(size - done, UINT_MAX);
        if (stream->packed)
            RF_TRY(unpack_some(stream));
        else
            copy_some(zlib);
        done = (size_t)(zlib->next_out - (Bytef *)data);
    }
    *count = done;
    if (stream->in_zip && done)
        stream->crc = crc32_z(stream->crc, data, done);
    if (stream->in_zip && done < size && stream->crc != stream->expected_crc)
        return rf_error(RF_ERR_FORMAT, "%s is damaged: a member's checksum differs", stream->path);
    return RF_OK;
}

rf_status rf_stream_drain(rf_stream *stream, size_t *count)
{
    char unwanted[16 << 10];
    *count = 0;
    for (size_t size = sizeof unwanted; size == sizeof unwanted; *count += size)
        RF_TRY(rf_stream_read(stream, unwanted, sizeof unwanted, &size));
    return RF_OK;
}
