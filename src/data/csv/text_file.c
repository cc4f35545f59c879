#include "data/csv/text_file.h"

#include <errno.h>
#include <iconv.h>
#include <string.h>

#include "base/memory.h"
#include "base/memory_limits.h"
#include "base/text.h"
#include "data/formats/stream.h"
#include "data/unicode.h"

#define READ_AT_ONCE ((size_t)1 << 18)
#define MOST_GROWTH 12 /* bytes of UTF-8 for one byte of any encoding, which TSCII reaches */
#define LONGEST_CHARACTER 4
#define DOS_END_OF_FILE '\x1A'

typedef struct {
    const char *path, *encoding;
    rf_stream *stream;
    iconv_t converter;
    RF_VECTOR(char) text;
    size_t line_start; /* of the text's last line */
    bool has_changed;  /* decoding has given other bytes than it took */
    size_t n_waiting;  /* the bytes of `chunk` that are read and not yet decoded */
    char chunk[READ_AT_ONCE + 1];
} decoder;

static size_t line_of(const decoder *d, size_t offset)
{
    size_t line = 1;
    for (size_t i = 0; i < offset; i++)
        line += d->text.at[i] == '\n';
    return line;
}

static bool ends_line(char c)
{
    return c == '\n' || c == '\r';
}

/* The text from `start` on is shorter than the limit, so only its first line can pass that. */
static rf_status check_line_length(decoder *d, size_t start)
{
    size_t first_end = start, last_end = d->text.count;
    while (first_end < last_end && !ends_line(d->text.at[first_end]))
        first_end++;
    if (first_end - d->line_start > RF_TEXT_MAX_LINE)
        return rf_error(RF_ERR_FORMAT, "%s:%zu: the line is longer than the limit of %s", d->path,
                        line_of(d, d->line_start), rf_bytes_text(RF_TEXT_MAX_LINE).text);
    if (first_end == last_end)
        return RF_OK;
    while (!ends_line(d->text.at[last_end - 1]))
        last_end--;
    d->line_start = last_end;
    return RF_OK;
}

/* Most encodings take any bytes, so they would garble UTF-8 unnoticed. That threatens whenever a
 * model brings its data.csv.encoding to a new file. Other text is hardly ever valid UTF-8. */
static bool garbles_utf8(decoder *d, size_t start)
{
    size_t size = d->n_waiting - (d->n_waiting == READ_AT_ONCE ? LONGEST_CHARACTER : 0);
    if (d->has_changed ||
        memcmp(d->chunk, d->text.at + start, RF_MIN(size, d->text.count - start)) == 0)
        return false;
    d->has_changed = true;
    if (rf_is_ascii(d->chunk, size) || strlen(d->chunk) < size)
        return false;
    for (size_t i = 0, length; i < size; i += length) {
        length = rf_is_ascii(d->chunk + i, 1) ? 1 : rf_utf8_length(d->chunk + i);
        if (!length)
            return false;
    }
    return true;
}

/* Damage to a compressed file may show as such only at a checksum further on. */
static rf_status refuse_bytes(decoder *d)
{
    size_t rest;
    if (rf_stream_is_packed(d->stream))
        RF_TRY(rf_stream_drain(d->stream, &rest));
    return rf_error(RF_ERR_FORMAT,
                    "%s:%zu: this is not %s text; if the file is a table, name its encoding in "
                    "data.csv.encoding, such as WINDOWS-1252 or UTF-16, or save it as UTF-8",
                    d->path, line_of(d, d->text.count), d->encoding);
}

/* A character that the chunk's end cuts in two waits for the next chunk. */
static rf_status decode_chunk(decoder *d)
{
    const size_t start = d->text.count;
    const bool is_last = d->n_waiting < READ_AT_ONCE;
    char *from = d->chunk, *to = d->text.at + start;
    size_t left = d->n_waiting, room = d->text.capacity - start;
    bool failed =
        iconv(d->converter, &from, &left, &to, &room) == (size_t)-1 && (errno != EINVAL || is_last);
    if (is_last) /* some encodings hold a letter back, in case an accent follows */
        iconv(d->converter, NULL, NULL, &to, &room);
    *to = '\0';
    d->text.count += strlen(d->text.at + start);
    if (garbles_utf8(d, start))
        return rf_error(RF_ERR_FORMAT, "%s is UTF-8 text, not %s; set data.csv.encoding to UTF-8",
                        d->path, d->encoding);
    if (failed || d->text.at + d->text.count != to)
        return refuse_bytes(d);
    memmove(d->chunk, from, left);
    d->n_waiting = left;
    return check_line_length(d, start);
}

static rf_status too_large(const char *path, size_t room)
{
    return rf_error(
        RF_ERR_MEMORY,
        "%s does not fit in the %s of memory that this rank can have; tables are read whole, but "
        "HDF5 and .npy files are streamed",
        path, rf_bytes_text(room).text);
}

static rf_status decode_all(decoder *d)
{
    const bool is_packed = rf_stream_is_packed(d->stream);
    const size_t size = is_packed ? 0 : rf_stream_left(d->stream);
    const size_t room =
        size < READ_AT_ONCE && !is_packed ? SIZE_MAX : rf_memory_limits_now().process;
    const size_t spare = MOST_GROWTH * READ_AT_ONCE + 1 + RF_TEXT_PADDING;
    if (size > room)
        return too_large(d->path, room);
    d->text.capacity = size + spare;
    d->text.at = rf_alloc_buffer(d->text.capacity); /* in huge pages, if it is large */
    for (bool more = true; more;) {
        if (!d->text.at || d->text.count > room ||
            !rf_reserve(&d->text.at, &d->text.capacity, d->text.count + spare, 1))
            return too_large(d->path, RF_MIN(room, rf_memory_limits_now().process + d->text.count));
        size_t count;
        RF_TRY(rf_stream_read(d->stream, d->chunk + d->n_waiting, READ_AT_ONCE - d->n_waiting,
                              &count));
        d->n_waiting += count;
        d->chunk[d->n_waiting] = '\0';
        more = d->n_waiting == READ_AT_ONCE;
        RF_TRY(decode_chunk(d));
    }
    if (d->text.count && d->text.at[d->text.count - 1] == DOS_END_OF_FILE)
        d->text.count--;
    memset(d->text.at + d->text.count, 0, 1 + RF_TEXT_PADDING);
    return RF_OK;
}

static rf_status read_text(decoder *d)
{
    d->converter = iconv_open("UTF-8", d->encoding);
    if ((intptr_t)d->converter == -1)
        return rf_error(RF_ERR_UNSUPPORTED,
                        "cannot read %s as %s; `iconv -l` lists what data.csv.encoding may be",
                        d->path, d->encoding);
    rf_status status = rf_stream_open(d->path, &d->stream);
    if (status == RF_OK)
        status = decode_all(d);
    rf_stream_destroy(d->stream);
    iconv_close(d->converter);
    return status;
}

rf_status rf_text_file_read(const char *path, const char *encoding, char **text)
{
    *text = NULL;
    decoder *d = rf_alloc(1, sizeof *d);
    if (!d)
        return RF_ERR_MEMORY;
    d->path = path;
    d->encoding = encoding ? encoding : "UTF-8";
    rf_status status = read_text(d);
    *text = d->text.at;
    free(d);
    return status;
}
