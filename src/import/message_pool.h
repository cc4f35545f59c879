/* Memory for what is parsed from a file. An empty message takes two bytes in a file and a hundred
 * once it is parsed, so a file may take only so much for its size. */
#ifndef RF_IMPORT_MESSAGE_POOL_H
#define RF_IMPORT_MESSAGE_POOL_H

#include <protobuf-c/protobuf-c.h>

#include "base/memory.h"

typedef struct rf_message_pool {
    rf_pool pool;
    size_t allowance;      /* 0 once it has been passed */
    bool is_out_of_memory; /* which protobuf-c does not tell from bad input */
} rf_message_pool;

rf_message_pool rf_message_pool_for(size_t file_size);

/* Zeroed. NULL, with a message, without memory or beyond the allowance. */
void *rf_message_pool_alloc(rf_message_pool *memory, size_t count, size_t size);
char *rf_message_pool_format(rf_message_pool *memory, const char *format, ...) RF_PRINTF(2, 3);

/* `out` points to a pointer to that type of message. Errors: RF_ERR_FORMAT, RF_ERR_MEMORY. */
rf_status rf_message_pool_unpack(rf_message_pool *memory, const ProtobufCMessageDescriptor *type,
                                 const void *bytes, size_t size, void *out);

#endif
