#include "import/message_pool.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#define BYTES_PER_BYTE 8
#define BYTES_BESIDES ((size_t)1 << 30)

rf_message_pool rf_message_pool_for(size_t file_size)
{
    return (rf_message_pool){ .allowance = BYTES_PER_BYTE * file_size + BYTES_BESIDES };
}

void *rf_message_pool_alloc(rf_message_pool *memory, size_t count, size_t size)
{
    memory->allowance -= RF_MIN(count * size + _Alignof(max_align_t), memory->allowance);
    if (!memory->allowance) {
        (void)rf_error(RF_ERR_FORMAT, "it has more parts than any file of its size");
        return NULL;
    }
    void *bytes = rf_pool_alloc(&memory->pool, count, size);
    memory->is_out_of_memory |= !bytes;
    return bytes;
}

char *rf_message_pool_format(rf_message_pool *memory, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    size_t size = (size_t)vsnprintf(NULL, 0, format, arguments) + 1;
    va_end(arguments);
    char *text = rf_message_pool_alloc(memory, size, 1);
    va_start(arguments, format);
    if (text)
        vsnprintf(text, size, format, arguments);
    va_end(arguments);
    return text;
}

static void *allocate(void *memory, size_t size)
{
    return rf_message_pool_alloc(memory, size, 1);
}

static void keep_in_pool(void *memory, void *bytes)
{
    (void)memory, (void)bytes;
}

rf_status rf_message_pool_unpack(rf_message_pool *memory, const ProtobufCMessageDescriptor *type,
                                 const void *bytes, size_t size, void *out)
{
    ProtobufCAllocator allocator = { allocate, keep_in_pool, memory };
    void *message = protobuf_c_message_unpack(type, &allocator, size, bytes);
    memcpy(out, &message, sizeof message);
    if (message)
        return RF_OK;
    if (memory->is_out_of_memory)
        return RF_ERR_MEMORY;
    return memory->allowance ? rf_error(RF_ERR_FORMAT, "it is truncated or damaged")
                             : RF_ERR_FORMAT;
}
