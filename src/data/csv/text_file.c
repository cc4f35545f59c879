#include "data/csv/text_file.h"

#include <errno.h>
#include <iconv.h>
#include <string.h>

#include "base/memory.h"
#include "base/memory_limits.h"
#include "base/text.h"
#include "data/formats/stream.h"

#define READ_AT_ONCE ((size_t)1 << 20)
#define UTF8_MARK "\xEF\xBB\xBF"
#define DOS_END_OF_FILE '\x1A'
#define ENCODING_HINT "name its encoding in data.csv.encoding"

typedef RF_VECTOR(char) bytes;

static size_t line_of(const bytes *text, size_t offset)
{
    size_t line = 1;
    for (size_t i = 0; i < offset; i++)
        line += text->at[i] == '\n';
    return line;
}

/* *line_start is where the last line began, as far as has been looked. A piece is shorter than the
 * limit, so only a line that spans pieces can pass that. */
static rf_status check_line_length(const char *path, const bytes *text, size_t piece,
                                   size_t *line_start)
{
    size_t first_end = text->count - piece, last_end = text->count;
    while (first_end < text->count && text->at[first_end] != '\n' && text->at[first_end] != '\r')
        first_end++;
    if (first_end - *line_start > RF_TEXT_MAX_LINE)
        return rf_error(RF_ERR_FORMAT, "%s:%zu: the line is longer than the limit of %s", path,
                        line_of(text, *line_start), rf_bytes_text(RF_TEXT_MAX_LINE).text);
    if (first_end == text->count)
        return RF_OK;
    while (text->at[last_end - 1] != '\n' && text->at[last_end - 1] != '\r')
        last_end--;
    *line_start = last_end;
    return RF_OK;
}

static rf_status too_large(const char *path, size_t room)
{
    return rf_error(
        RF_ERR_MEMORY,
        "%s does not fit in the %s of memory that this rank can have; tables are read whole, but "
        "HDF5 and .npy files are streamed",
        path, rf_bytes_text(room).text);
}

static rf_status read_all(const char *path, rf_stream *stream, bytes *out)
{
    size_t size = rf_stream_is_packed(stream) ? 0 : rf_stream_left(stream);
    size_t room = size < READ_AT_ONCE && !rf_stream_is_packed(stream)
                      ? SIZE_MAX
                      : rf_memory_limits_now().process;
    if (size > room)
        return too_large(path, room);
    size_t piece = size ? RF_MIN(size + 1, READ_AT_ONCE) : READ_AT_ONCE,
           capacity = size + piece + RF_TEXT_PADDING;
    *out = (bytes){ rf_alloc_buffer(capacity),
                    .capacity = capacity }; /* in huge pages, if it is large */
    for (size_t count = piece, line_start = 0; count == piece;) {
        if (!out->at || out->count > room ||
            !rf_reserve(&out->at, &out->capacity, out->count + piece + 1, 1))
            return too_large(path, RF_MIN(room, rf_memory_limits_now().process + out->count));
        RF_TRY(rf_stream_read(stream, out->at + out->count, piece, &count));
        out->count += count;
        RF_TRY(check_line_length(path, out, count, &line_start));
    }
    out->at[out->count] = '\0';
    return RF_OK;
}

static bool starts_with(const bytes *text, const char *start, size_t size)
{
    return text->count >= size && memcmp(text->at, start, size) == 0;
}

/* Without a mark, UTF-16 shows in the zero bytes of its delimiters and line ends. */
static const char *wide_encoding(const bytes *text)
{
    if (starts_with(text, "\xFF\xFE\0\0", 4))
        return "UTF-32LE";
    if (starts_with(text, "\0\0\xFE\xFF", 4))
        return "UTF-32BE";
    size_t zeros[2] = { 0 }, sample = RF_MIN(text->count, 1024);
    for (size_t i = 0; i < sample; i++)
        zeros[i % 2] += !text->at[i];
    if (starts_with(text, "\xFE\xFF", 2))
        return "UTF-16BE";
    if (starts_with(text, "\xFF\xFE", 2) || (zeros[1] > sample / 4 && !zeros[0]))
        return "UTF-16LE";
    return zeros[0] > sample / 4 && !zeros[1] ? "UTF-16BE" : NULL;
}

static bool starts_with_ascii_word(const char *text)
{
    uint64_t word;
    memcpy(&word, text, sizeof word);
    return !(word & 0x8080808080808080U);
}

/* Leaves *out NULL for UTF-8. Other text is hardly ever valid UTF-8 by chance. */
static rf_status narrow_encoding(const char *path, const bytes *text, const char **out)
{
    const size_t none = text->count;
    size_t valid = starts_with(text, UTF8_MARK, strlen(UTF8_MARK)) ? 0 : none, invalid = none;
    for (size_t i = 0; i < text->count;) {
        if (i + sizeof(uint64_t) <= text->count && starts_with_ascii_word(text->at + i)) {
            i += sizeof(uint64_t);
            continue;
        }
        size_t length = rf_utf8_length(text->at + i);
        if (length)
            valid = RF_MIN(valid, i);
        else if ((unsigned char)text->at[i] >= 0x80)
            invalid = RF_MIN(invalid, i);
        i += RF_MAX(length, 1);
    }
    if (valid != none && invalid != none)
        return rf_error(RF_ERR_FORMAT,
                        "%s:%zu: this is not UTF-8, though line %zu is; save the file as UTF-8, "
                        "or " ENCODING_HINT,
                        path, line_of(text, invalid), line_of(text, valid));
    *out = invalid != none ? "WINDOWS-1252" : NULL;
    return RF_OK;
}

static rf_status convert(const char *path, const char *encoding, iconv_t converter,
                         const bytes *text, bytes *out)
{
    char *from = text->at;
    for (size_t left = text->count; left;) {
        const size_t longest_character = 16;
        if (!rf_reserve(&out->at, &out->capacity, out->count + left + longest_character, 1))
            return RF_ERR_MEMORY;
        char *to = out->at + out->count;
        size_t room = out->capacity - out->count - 1;
        bool failed = iconv(converter, &from, &left, &to, &room) == (size_t)-1 && errno != E2BIG;
        out->count = (size_t)(to - out->at);
        *to = '\0';
        if (failed)
            return rf_error(RF_ERR_FORMAT, "%s:%zu: this is not %s text; " ENCODING_HINT, path,
                            line_of(out, out->count), encoding);
    }
    return RF_OK;
}

static rf_status decode(const char *path, const char *encoding, bytes *text)
{
    iconv_t converter = iconv_open("UTF-8", encoding);
    if ((intptr_t)converter == -1)
        return rf_error(RF_ERR_UNSUPPORTED,
                        "cannot read %s as %s; `iconv -l` lists what data.csv.encoding may be",
                        path, encoding);
    bytes decoded = { 0 };
    rf_status status = convert(path, encoding, converter, text, &decoded);
    iconv_close(converter);
    free(text->at);
    *text = decoded;
    return status;
}

static rf_status read_text(const char *path, const char *encoding, bytes *text)
{
    rf_stream *stream;
    RF_TRY(rf_stream_open(path, &stream));
    rf_status status = read_all(path, stream, text);
    rf_stream_destroy(stream);
    RF_TRY(status);

    /* A mark is surer than the config, which may have been written for other files. */
    const char *wide = wide_encoding(text);
    if (wide || starts_with(text, UTF8_MARK, strlen(UTF8_MARK)))
        encoding = wide;
    if (!encoding && strlen(text->at) == text->count)
        RF_TRY(narrow_encoding(path, text, &encoding));
    if (encoding && text->count)
        RF_TRY(decode(path, encoding, text));
    if (!text->at || strlen(text->at) < text->count)
        return rf_error(RF_ERR_FORMAT,
                        "%s:%zu: there is a NUL byte, so this is not CSV, and it is not IDX, "
                        "HDF5, .npy or .npz either",
                        path, line_of(text, text->at ? strlen(text->at) : 0));

    if (starts_with(text, UTF8_MARK, strlen(UTF8_MARK))) {
        text->count -= strlen(UTF8_MARK);
        memmove(text->at, text->at + strlen(UTF8_MARK), text->count + 1);
    }
    if (text->count && text->at[text->count - 1] == DOS_END_OF_FILE)
        text->count--;
    if (!rf_reserve(&text->at, &text->capacity, text->count + 1 + RF_TEXT_PADDING, 1))
        return RF_ERR_MEMORY;
    memset(text->at + text->count, 0, 1 + RF_TEXT_PADDING);
    return RF_OK;
}

rf_status rf_text_file_read(const char *path, const char *encoding, char **text)
{
    bytes read = { 0 };
    rf_status status = read_text(path, encoding, &read);
    *text = read.at;
    return status;
}
