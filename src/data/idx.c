#include "data/idx.h"

#include <endian.h>

#define FIRST_ALLOCATION ((size_t)1 << 20)

static rf_dtype dtype_of(uint8_t code)
{
    static const rf_dtype dtypes[] = {
        [0x08] = RF_UINT8, [0x09] = RF_INT8,    [0x0B] = RF_INT16,
        [0x0C] = RF_INT32, [0x0D] = RF_FLOAT32, [0x0E] = RF_FLOAT64,
    };
    return code < RF_LENGTH(dtypes) ? dtypes[code] : RF_NO_DTYPE;
}

bool rf_idx_recognize(const uint8_t magic[RF_IDX_MAGIC_SIZE])
{
    return magic[0] == 0 && magic[1] == 0 && dtype_of(magic[2]) != RF_NO_DTYPE;
}

static rf_status read_shape(const char *path, rf_stream *stream, rf_shape *shape)
{
    for (int i = 0; i < RF_MIN(shape->rank, RF_MAX_RANK); i++) {
        uint32_t size;
        size_t count;
        RF_TRY(rf_stream_read(stream, &size, sizeof size, &count));
        if (count < sizeof size)
            return rf_error(RF_ERR_FORMAT, "%s is truncated: it ends within its IDX header", path);
        shape->dims[i] = be32toh(size);
    }
    if (rf_shape_check(*shape) != RF_OK)
        return rf_error_wrap(RF_ERR_FORMAT, "%s has a bad IDX header", path);
    return RF_OK;
}

/* The buffer grows with what the file really holds, so a header's claim alone costs no memory. */
static rf_status read_elements(const char *path, rf_stream *stream, rf_tensor *tensor)
{
    const char *dtype = rf_dtype_name(tensor->dtype);
    size_t claimed = rf_tensor_bytes(tensor), size = 0, count;
    while (size < claimed) {
        size_t room = RF_MIN(RF_MAX(2 * size, FIRST_ALLOCATION), claimed);
        char *grown = realloc(tensor->data, room);
        if (!grown)
            return rf_error(RF_ERR_MEMORY, "out of memory: %s needs %zu bytes", path, claimed);
        tensor->data = grown;
        RF_TRY(rf_stream_read(stream, grown + size, room - size, &count));
        size += count;
        if (size < room)
            return rf_error(RF_ERR_FORMAT,
                            "%s is truncated: its header claims %s %s, which is %zu bytes, but "
                            "only %zu follow",
                            path, dtype, rf_shape_text(tensor->shape).text, claimed, size);
    }
    RF_TRY(rf_stream_read(stream, &(char){ 0 }, 1, &count));
    if (count)
        return rf_error(RF_ERR_FORMAT, "%s has stray bytes after the %s %s that its header claims",
                        path, dtype, rf_shape_text(tensor->shape).text);
    return RF_OK;
}

static void to_host_order(const rf_tensor *tensor)
{
    size_t size = rf_dtype_size(tensor->dtype), bytes = rf_tensor_bytes(tensor);
    if (BYTE_ORDER == BIG_ENDIAN || size == 1 || !tensor->data)
        return;
    for (size_t at = 0; at < bytes; at += size) {
        uint8_t *element = (uint8_t *)tensor->data + at;
        for (size_t low = 0, high = size - 1; low < high; low++, high--) {
            uint8_t kept = element[low];
            element[low] = element[high];
            element[high] = kept;
        }
    }
}

rf_status rf_idx_read(const char *path, const uint8_t magic[RF_IDX_MAGIC_SIZE], rf_stream *stream,
                      rf_tensor *out)
{
    rf_tensor tensor = { .dtype = dtype_of(magic[2]), .shape.rank = magic[3] };
    RF_TRY(read_shape(path, stream, &tensor.shape));
    rf_status status = read_elements(path, stream, &tensor);
    if (status != RF_OK) {
        free(tensor.data);
        return status;
    }
    to_host_order(&tensor);
    *out = tensor;
    return RF_OK;
}
