#include "data/formats/idx.h"

#include <endian.h>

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

static rf_status read_word(const char *path, rf_stream *stream, uint32_t *out)
{
    size_t count;
    RF_TRY(rf_stream_read(stream, out, sizeof *out, &count));
    if (count < sizeof *out)
        return rf_error(RF_ERR_FORMAT, "%s is truncated: it ends within its IDX header", path);
    *out = be32toh(*out);
    return RF_OK;
}

rf_status rf_idx_read_header(const char *path, rf_stream *stream, rf_array_header *out)
{
    uint32_t word;
    RF_TRY(read_word(path, stream, &word));
    *out = (rf_array_header){ rf_element_type_of(dtype_of((uint8_t)(word >> 8))),
                              .shape.rank = (uint8_t)word };
    out->type.big_endian = true;
    for (int i = 0; i < RF_MIN(out->shape.rank, RF_MAX_RANK); i++) {
        RF_TRY(read_word(path, stream, &word));
        out->shape.dims[i] = word;
    }
    if (rf_shape_check(out->shape) != RF_OK)
        return rf_error_wrap(RF_ERR_FORMAT, "%s has a bad IDX header", path);
    return RF_OK;
}
