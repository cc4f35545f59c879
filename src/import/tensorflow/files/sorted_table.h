/* LevelDB's table of keys and values, which is the .index of a TensorFlow checkpoint: blocks of
 * entries, a block that lists them, and a footer that points to that. Each block has a checksum. */
#ifndef RF_IMPORT_TENSORFLOW_SORTED_TABLE_H
#define RF_IMPORT_TENSORFLOW_SORTED_TABLE_H

#include <stdint.h>

#include "base/status.h"

#define RF_TABLE_MAX_KEY 8192

typedef struct rf_byte_span {
    const uint8_t *at;
    size_t size;
} rf_byte_span;

/* Takes a varint from the start of `bytes`. */
bool rf_take_varint(rf_byte_span *bytes, uint64_t *out);

/* The key lasts for the call, and the value points into the file. */
typedef rf_status rf_table_visitor(void *context, rf_byte_span key, rf_byte_span value);

/* Errors: RF_ERR_FORMAT; RF_ERR_UNSUPPORTED for compressed blocks; the visitor's. */
rf_status rf_sorted_table_visit(rf_byte_span file, rf_table_visitor *visit, void *context);

#endif
