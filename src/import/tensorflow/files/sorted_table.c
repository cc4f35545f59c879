#include "import/tensorflow/files/sorted_table.h"

#include <endian.h>
#include <string.h>

#include "base/crc32c.h"

#define FOOTER_BYTES 48
#define MAGIC "\x57\xfb\x80\x8b\x24\x75\x47\xdb"
#define TRAILER_BYTES 5 /* of a block: its compression, and its checksum */

bool rf_take_varint(rf_byte_span *bytes, uint64_t *out)
{
    *out = 0;
    for (unsigned shift = 0; shift < 64 && bytes->size; shift += 7) {
        uint8_t byte = *bytes->at++;
        bytes->size--;
        *out |= (uint64_t)(byte & 0x7f) << shift;
        if (byte < 0x80)
            return true;
    }
    return false;
}

static rf_status malformed(void)
{
    return rf_error(RF_ERR_FORMAT, "its table is malformed");
}

/* `handle` holds an offset and a size. */
static rf_status find_block(rf_byte_span file, rf_byte_span handle, rf_byte_span *out)
{
    uint64_t offset, size;
    if (!rf_take_varint(&handle, &offset) || !rf_take_varint(&handle, &size) ||
        offset > file.size || size > file.size - offset ||
        file.size - offset - size < TRAILER_BYTES)
        return malformed();
    *out = (rf_byte_span){ file.at + offset, size };
    uint32_t checksum = rf_masked_crc32c(out->at, size + 1);
    if (memcmp(&checksum, out->at + size + 1, sizeof checksum) != 0)
        return rf_error(RF_ERR_FORMAT, "a block does not match its checksum");
    return out->at[size] ? rf_error(RF_ERR_UNSUPPORTED, "its blocks are compressed") : RF_OK;
}

/* An entry keeps the start of the key before it. The offsets at the block's end are for searches.
 */
static rf_status visit_block(rf_byte_span block, rf_table_visitor *visit, void *context)
{
    uint32_t n_offsets;
    if (block.size < sizeof n_offsets)
        return malformed();
    memcpy(&n_offsets, block.at + block.size - sizeof n_offsets, sizeof n_offsets);
    uint64_t tail = ((uint64_t)le32toh(n_offsets) + 1) * sizeof n_offsets;
    if (tail > block.size)
        return malformed();
    block.size -= tail;

    uint8_t key[RF_TABLE_MAX_KEY];
    for (uint64_t length = 0, kept, added, size; block.size;) {
        if (!rf_take_varint(&block, &kept) || !rf_take_varint(&block, &added) ||
            !rf_take_varint(&block, &size) || kept > length || added > block.size ||
            size > block.size - added)
            return malformed();
        if ((length = kept + added) > sizeof key)
            return rf_error(RF_ERR_FORMAT, "a name is longer than %zu bytes", sizeof key);
        memcpy(key + kept, block.at, added);
        RF_TRY(visit(context, (rf_byte_span){ key, length },
                     (rf_byte_span){ block.at + added, size }));
        block = (rf_byte_span){ block.at + added + size, block.size - added - size };
    }
    return RF_OK;
}

typedef struct {
    rf_byte_span file;
    const uint8_t *end; /* of the last block, so that none is read twice */
    rf_table_visitor *visit;
    void *context;
} walk;

static rf_status visit_listed_block(void *context, rf_byte_span key, rf_byte_span handle)
{
    (void)key;
    walk *w = context;
    rf_byte_span block;
    RF_TRY(find_block(w->file, handle, &block));
    if (block.at < w->end)
        return malformed();
    w->end = block.at + block.size;
    return visit_block(block, w->visit, w->context);
}

rf_status rf_sorted_table_visit(rf_byte_span file, rf_table_visitor *visit, void *context)
{
    size_t magic = strlen(MAGIC);
    if (file.size < FOOTER_BYTES || memcmp(file.at + file.size - magic, MAGIC, magic) != 0)
        return rf_error(RF_ERR_FORMAT, "it is cut short, or is no index of a checkpoint");
    rf_byte_span footer = { file.at + file.size - FOOTER_BYTES, FOOTER_BYTES - magic }, list;
    uint64_t filters_offset, filters_size;
    if (!rf_take_varint(&footer, &filters_offset) || !rf_take_varint(&footer, &filters_size))
        return malformed();
    RF_TRY(find_block(file, footer, &list));
    return visit_block(list, visit_listed_block, &(walk){ file, file.at, visit, context });
}
