/* libarchive does all of it but gzip, whose checksums it does not compare: a damaged file would
 * give wrong values. zlib compares them. */
#include "data/formats/decoder.h"

#include <archive.h>
#include <archive_entry.h>
#include <errno.h>
#include <limits.h>
#include <locale.h>
#include <string.h>
#include <unistd.h>
#include <zlib.h>

#define GZIP_ONLY (MAX_WBITS + 16) /* for inflateInit2() */

struct rf_decoder {
    const rf_open_file *file;
    int64_t next;       /* the first byte of the file that has yet to enter `input` */
    rf_failure failure; /* of reading the file for libarchive */
    bool is_member, has_ended;
    struct archive *archive; /* NULL for gzip */
    z_stream zlib;
    unsigned char input[64 << 10];
};

static rf_status refill(rf_decoder *d, size_t *count)
{
    *count = (size_t)RF_MIN((int64_t)sizeof d->input, RF_MAX(d->file->info.st_size - d->next, 0));
    RF_TRY(rf_open_file_read(d->file, d->next, d->input, *count));
    d->next += (int64_t)*count;
    return RF_OK;
}

int64_t rf_decoder_offset(const rf_decoder *decoder)
{
    return decoder->next;
}

const char *rf_decoder_format(const rf_decoder *decoder)
{
    if (!decoder->archive)
        return "gzip";
    return decoder->is_member ? "zip" : archive_filter_name(decoder->archive, 0);
}

/* Tapes and some servers pad a file with zeros. Anything else may be rows that would be lost. */
static rf_status check_padding(rf_decoder *d, int64_t start)
{
    d->next = start;
    for (size_t count = 1; count;) {
        RF_TRY(refill(d, &count));
        for (size_t i = 0; i < count; i++)
            if (d->input[i])
                return rf_error(RF_ERR_FORMAT, "%s has stray bytes after its %s data",
                                d->file->path, rf_decoder_format(d));
    }
    return RF_OK;
}

/* ---- gzip ---- */

/* A gzipped file may be several, joined end to end. */
static rf_status end_gzip_member(rf_decoder *d)
{
    int64_t end = d->next - d->zlib.avail_in;
    char next = 0;
    if (end < d->file->info.st_size)
        RF_TRY(rf_open_file_read(d->file, end, &next, 1));
    d->has_ended = next != RF_GZIP_MAGIC[0];
    inflateReset(&d->zlib);
    return d->has_ended ? check_padding(d, end) : RF_OK;
}

static rf_status inflate_some(rf_decoder *d, void *data, size_t size, size_t *count)
{
    z_stream *zlib = &d->zlib;
    if (!zlib->avail_in) {
        RF_TRY(refill(d, count));
        zlib->next_in = d->input;
        zlib->avail_in = (uInt)*count;
    }
    zlib->next_out = data;
    zlib->avail_out = (uInt)RF_MIN(size, UINT_MAX);
    int result = inflate(zlib, Z_NO_FLUSH);
    *count = (size_t)(zlib->next_out - (Bytef *)data);
    if (result == Z_OK || result == Z_STREAM_END)
        return result == Z_OK ? RF_OK : end_gzip_member(d);
    if (result == Z_BUF_ERROR)
        return rf_error(RF_ERR_FORMAT, "%s is truncated: its gzip data ends early", d->file->path);
    return rf_error(result == Z_MEM_ERROR ? RF_ERR_MEMORY : RF_ERR_FORMAT,
                    "%s is damaged: cannot unpack its gzip data: %s", d->file->path,
                    zlib->msg ? zlib->msg : zError(result));
}

/* ---- libarchive ---- */

static la_ssize_t give_block(struct archive *archive, void *context, const void **block)
{
    (void)archive;
    rf_decoder *d = context;
    size_t count;
    rf_failure_keep(&d->failure, refill(d, &count));
    *block = d->input;
    return d->failure.status == RF_OK ? (la_ssize_t)count : ARCHIVE_FATAL;
}

static la_int64_t seek(struct archive *archive, void *context, la_int64_t offset, int whence)
{
    (void)archive;
    rf_decoder *d = context;
    int64_t size = d->file->info.st_size;
    int64_t from = whence == SEEK_SET ? 0 : whence == SEEK_CUR ? d->next : size;
    if (offset < -from || offset > size - from)
        return ARCHIVE_FATAL;
    return d->next = from + offset;
}

static rf_status refuse(const rf_decoder *d)
{
    RF_TRY(rf_failure_raise(&d->failure));
    const char *cause = archive_error_string(d->archive);
    if (!cause)
        cause = "it ends early";
    return rf_error(archive_errno(d->archive) == ENOMEM ? RF_ERR_MEMORY : RF_ERR_FORMAT,
                    "%s is truncated or damaged: cannot unpack it: %.*s", d->file->path,
                    (int)strcspn(cause, "\n"), cause);
}

static rf_status start_archive(rf_decoder *d)
{
    struct archive *archive = d->archive = archive_read_new();
    if (!archive)
        return rf_error(RF_ERR_MEMORY, "out of memory: cannot unpack %s", d->file->path);
    if (d->is_member) {
        archive_read_support_format_zip_seekable(archive);
        archive_read_set_seek_callback(archive, seek);
    } else {
        archive_read_support_filter_bzip2(archive);
        archive_read_support_filter_lz4(archive);
        archive_read_support_filter_xz(archive);
        archive_read_support_filter_zstd(archive);
        archive_read_support_format_empty(archive);
        archive_read_support_format_raw(archive);
    }
    if (archive_read_open(archive, d, NULL, give_block, NULL) == ARCHIVE_OK)
        return RF_OK;
    if (!d->is_member || d->failure.status != RF_OK)
        return refuse(d);
    return rf_error(RF_ERR_FORMAT, "%s is truncated or damaged: its zip directory is not intact",
                    d->file->path);
}

/* *entry is NULL after the last. libarchive gives names in the thread's encoding. */
static rf_status next_entry(rf_decoder *d, struct archive_entry **entry)
{
    locale_t utf8 = newlocale(LC_CTYPE_MASK, "C.UTF-8", (locale_t)0), earlier = uselocale(utf8);
    int result = archive_read_next_header(d->archive, entry);
    uselocale(earlier);
    if (utf8)
        freelocale(utf8);
    if (result == ARCHIVE_EOF)
        *entry = NULL;
    return result >= ARCHIVE_WARN ? RF_OK : refuse(d);
}

static rf_status extract_some(rf_decoder *d, void *data, size_t size, size_t *count)
{
    la_ssize_t result = archive_read_data(d->archive, data, size);
    if (result < 0)
        return refuse(d);
    *count = (size_t)result;
    d->has_ended = !result;
    if (!d->has_ended || d->is_member)
        return RF_OK;
    return check_padding(d, archive_filter_bytes(d->archive, -1));
}

/* ---- Either ---- */

static rf_decoder *create(const rf_open_file *file, bool is_member)
{
    rf_decoder *d = rf_alloc(1, sizeof *d);
    if (d) {
        d->file = file;
        d->is_member = is_member;
    }
    return d;
}

void rf_decoder_destroy(rf_decoder *decoder)
{
    if (!decoder)
        return;
    archive_read_free(decoder->archive);
    inflateEnd(&decoder->zlib);
    free(decoder);
}

static rf_status start_filter(rf_decoder *d, bool *is_packed)
{
    char magic[sizeof RF_GZIP_MAGIC] = "";
    RF_TRY(rf_open_file_read(d->file, 0, magic,
                             RF_MIN(strlen(RF_GZIP_MAGIC), (size_t)d->file->info.st_size)));
    *is_packed = strcmp(magic, RF_GZIP_MAGIC) == 0;
    if (*is_packed)
        return inflateInit2(&d->zlib, GZIP_ONLY) == Z_OK
                   ? RF_OK
                   : rf_error(RF_ERR_MEMORY, "out of memory: cannot unpack %s", d->file->path);
    RF_TRY(start_archive(d));
    struct archive_entry *entry;
    RF_TRY(next_entry(d, &entry));
    d->has_ended = !entry;
    *is_packed = archive_filter_code(d->archive, 0) != ARCHIVE_FILTER_NONE;
    return RF_OK;
}

rf_status rf_decoder_open(const rf_open_file *file, rf_decoder **out)
{
    rf_decoder *d = create(file, false);
    bool is_packed = false;
    rf_status status = d ? start_filter(d, &is_packed) : RF_ERR_MEMORY;
    *out = status == RF_OK && is_packed ? d : NULL;
    if (!*out)
        rf_decoder_destroy(d);
    return status;
}

typedef RF_VECTOR(const char *) member_names;

static rf_status list_members(rf_decoder *d, rf_pool *pool, member_names *names)
{
    RF_TRY(start_archive(d));
    for (struct archive_entry *entry;;) {
        RF_TRY(next_entry(d, &entry));
        if (!entry)
            return RF_OK;
        const char *name = archive_entry_pathname(entry);
        name = rf_pool_format(pool, "%s", name ? name : "?");
        if (!name || !RF_PUSH(*names, name))
            return RF_ERR_MEMORY;
    }
}

rf_status rf_decoder_list_members(const rf_open_file *file, rf_pool *pool, rf_names *out)
{
    member_names names = { 0 };
    rf_decoder *d = create(file, true);
    rf_status status = d ? list_members(d, pool, &names) : RF_ERR_MEMORY;
    rf_decoder_destroy(d);
    if (status == RF_OK) {
        *out =
            (rf_names){ rf_pool_copy(pool, names.at, names.count, sizeof *names.at), names.count };
        status = out->at ? RF_OK : RF_ERR_MEMORY;
    }
    free(names.at);
    return status;
}

static rf_status enter_member(rf_decoder *d, size_t index, int64_t *offset, int64_t *size)
{
    RF_TRY(start_archive(d));
    struct archive_entry *entry = NULL;
    for (size_t i = 0; i <= index; i++) {
        RF_TRY(next_entry(d, &entry));
        if (!entry)
            return rf_open_file_changed(d->file);
    }
    if (archive_entry_is_encrypted(entry))
        return rf_error(RF_ERR_FORMAT, "%s is encrypted; unzip it first", d->file->path);
    *offset = archive_filter_bytes(d->archive, 0);
    *size = archive_entry_size(entry);
    return RF_OK;
}

rf_status rf_decoder_open_member(const rf_open_file *file, size_t index, rf_decoder **out,
                                 int64_t *offset, int64_t *size)
{
    rf_decoder *d = create(file, true);
    rf_status status = d ? enter_member(d, index, offset, size) : RF_ERR_MEMORY;
    if (status == RF_OK)
        *out = d;
    else
        rf_decoder_destroy(d);
    return status;
}

rf_status rf_decoder_read(rf_decoder *decoder, void *data, size_t size, size_t *count)
{
    *count = 0;
    for (size_t some = 0; *count < size && !decoder->has_ended; *count += some)
        RF_TRY((decoder->archive ? extract_some : inflate_some)(decoder, (char *)data + *count,
                                                                size - *count, &some));
    return RF_OK;
}
