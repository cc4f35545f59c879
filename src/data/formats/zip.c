/* The offsets are those of PKWARE's APPNOTE.TXT, section 4.3. All numbers are little-endian. */
#include "data/formats/zip.h"

#include <string.h>

enum {
    END_SIZE = 22,
    END64_SIZE = 56,
    LOCATOR_SIZE = 20,
    ENTRY_SIZE = 46,
    HEADER_SIZE = 30,
    MAX_COMMENT = 0xFFFF,
    ZIP64_FIELD = 1,
    ENCRYPTED = 1,
    STORED = 0,
    DEFLATED = 8,
};

typedef struct {
    uint64_t count, size, offset;
} directory;

static uint64_t number_at(const uint8_t *bytes, size_t size)
{
    uint64_t number = 0;
    while (size-- > 0)
        number = number << 8 | bytes[size];
    return number;
}

static bool has_signature(const uint8_t *record, const char *signature)
{
    return memcmp(record, signature, 4) == 0;
}

static bool lies_within(const rf_stream *stream, uint64_t offset, uint64_t size)
{
    return offset <= rf_stream_left(stream) && size <= rf_stream_left(stream) - offset;
}

static rf_status damaged(const char *path)
{
    return rf_error(RF_ERR_FORMAT, "%s is truncated or damaged: its zip directory is not intact",
                    path);
}

static rf_status read_record(const char *path, const rf_stream *stream, uint64_t offset,
                             const char *signature, uint8_t *record, size_t size)
{
    if (!lies_within(stream, offset, size))
        return damaged(path);
    RF_TRY(rf_stream_read_at(stream, (int64_t)offset, record, size));
    return has_signature(record, signature) ? RF_OK : damaged(path);
}

static rf_status find_directory(const char *path, const rf_stream *stream, directory *out)
{
    uint8_t tail[LOCATOR_SIZE + END_SIZE + MAX_COMMENT];
    size_t file_size = rf_stream_left(stream), size = RF_MIN(file_size, sizeof tail);
    if (size < END_SIZE)
        return damaged(path);
    RF_TRY(rf_stream_read_at(stream, (int64_t)(file_size - size), tail, size));
    const uint8_t *end = tail + size - END_SIZE;
    for (; !has_signature(end, "PK\5\6"); end--)
        if (end == tail)
            return damaged(path);
    *out = (directory){ number_at(end + 10, 2), number_at(end + 12, 4), number_at(end + 16, 4) };
    if (end - tail < LOCATOR_SIZE || !has_signature(end - LOCATOR_SIZE, "PK\6\7"))
        return RF_OK;

    uint8_t end64[END64_SIZE];
    RF_TRY(read_record(path, stream, number_at(end - LOCATOR_SIZE + 8, 8), "PK\6\6", end64,
                       sizeof end64));
    *out =
        (directory){ number_at(end64 + 32, 8), number_at(end64 + 40, 8), number_at(end64 + 48, 8) };
    return RF_OK;
}

/* A size or an offset that 32 bits do not hold is in an extra field, in a fixed order. */
static void read_wide_numbers(const uint8_t *extra, size_t size, uint64_t *numbers[3])
{
    for (size_t at = 0; at + 4 <= size; at += 4 + number_at(extra + at + 2, 2)) {
        if (number_at(extra + at, 2) != ZIP64_FIELD)
            continue;
        for (size_t i = 0, next = at + 4; i < 3 && next + 8 <= size; i++) {
            if (*numbers[i] == UINT32_MAX) {
                *numbers[i] = number_at(extra + next, 8);
                next += 8;
            }
        }
    }
}

/* Returns the record's length, or 0 if `left` bytes do not hold one. */
static size_t read_entry(const uint8_t *record, size_t left, rf_pool *pool, rf_zip_entry *out)
{
    if (left < ENTRY_SIZE || !has_signature(record, "PK\1\2"))
        return 0;
    size_t name_size = number_at(record + 28, 2), extra_size = number_at(record + 30, 2);
    size_t length = ENTRY_SIZE + name_size + extra_size + number_at(record + 32, 2);
    if (length > left)
        return 0;
    *out = (rf_zip_entry){
        .name = rf_pool_format(pool, "%.*s", (int)name_size, (const char *)record + ENTRY_SIZE),
        .flags = (unsigned)number_at(record + 8, 2),
        .method = (unsigned)number_at(record + 10, 2),
        .crc = (uint32_t)number_at(record + 16, 4),
        .packed_size = number_at(record + 20, 4),
        .header_offset = number_at(record + 42, 4),
    };
    uint64_t size = number_at(record + 24, 4);
    read_wide_numbers(record + ENTRY_SIZE + name_size, extra_size,
                      (uint64_t *[]){ &size, &out->packed_size, &out->header_offset });
    return length;
}

rf_status rf_zip_list(const char *path, const rf_stream *stream, rf_pool *pool,
                      rf_zip_entry **entries, size_t *count)
{
    directory found;
    RF_TRY(find_directory(path, stream, &found));
    if (!lies_within(stream, found.offset, found.size) || found.count > found.size / ENTRY_SIZE)
        return damaged(path);
    uint8_t *records = rf_pool_alloc(pool, found.size, 1);
    *entries = rf_pool_alloc(pool, found.count, sizeof **entries);
    *count = found.count;
    if (!records || !*entries)
        return RF_ERR_MEMORY;
    RF_TRY(rf_stream_read_at(stream, (int64_t)found.offset, records, found.size));
    for (size_t i = 0, at = 0; i < found.count; i++) {
        size_t length = read_entry(records + at, found.size - at, pool, &(*entries)[i]);
        if (!length)
            return damaged(path);
        if (!(*entries)[i].name)
            return RF_ERR_MEMORY;
        at += length;
    }
    return RF_OK;
}

rf_status rf_zip_enter(const char *path, rf_stream *stream, const rf_zip_entry *entry)
{
    if (entry->flags & ENCRYPTED)
        return rf_error(RF_ERR_FORMAT, "%s: \"%s\" is encrypted", path, entry->name);
    if (entry->method != STORED && entry->method != DEFLATED)
        return rf_error(RF_ERR_FORMAT, "%s: \"%s\" is packed by zip method %u, not by deflate",
                        path, entry->name, entry->method);
    uint8_t header[HEADER_SIZE];
    RF_TRY(read_record(path, stream, entry->header_offset, "PK\3\4", header, sizeof header));
    uint64_t offset =
        entry->header_offset + HEADER_SIZE + number_at(header + 26, 2) + number_at(header + 28, 2);
    if (!lies_within(stream, offset, entry->packed_size))
        return damaged(path);
    return rf_stream_enter(stream, (rf_zip_member){ (int64_t)offset, (int64_t)entry->packed_size,
                                                    entry->method == DEFLATED, entry->crc });
}
