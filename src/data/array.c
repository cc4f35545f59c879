#include "data/array.h"

#include <inttypes.h>
#include <string.h>
#include <zlib.h>

#include "data/idx.h"
#include "tensor/hdf5.h"

#define NAMES_SHOWN 8

struct rf_array {
    rf_tensor values;
};

static rf_status no_such_dataset(const char *path, rf_hdf5 *file, const char *name)
{
    rf_pool pool = { 0 };
    rf_hdf5_names names = { 0 };
    rf_status status = rf_hdf5_list(file, "/", &pool, &names);
    if (status == RF_OK) {
        const char *list = names.count ? names.at[0] : "none";
        for (size_t i = 1; list && i < RF_MIN(names.count, NAMES_SHOWN); i++)
            list = rf_pool_format(&pool, "%s, %s", list, names.at[i]);
        status = !list ? RF_ERR_MEMORY
                       : rf_error(RF_ERR_NOT_FOUND, "%s has no dataset \"%s\"; it has %s%s", path,
                                  name, list, names.count > NAMES_SHOWN ? " and more" : "");
    }
    free(names.at);
    rf_pool_release(&pool);
    return status;
}

static rf_status read_dataset(const char *path, rf_hdf5 *file, const char *name, rf_tensor *out)
{
    if (!rf_hdf5_has(file, name))
        return no_such_dataset(path, file, name);
    RF_TRY(rf_hdf5_describe(file, name, out));
    RF_TRY(rf_hdf5_check_stored(file, name));
    out->data = rf_alloc_buffer(rf_tensor_bytes(out));
    if (!out->data)
        return rf_error_wrap(RF_ERR_MEMORY, "%s: \"%s\"", path, name);
    return rf_hdf5_read_rows(file, name, 0, out);
}

/* The caller frees out->data, even on failure. */
static rf_status read_values(const char *path, rf_stream *stream, const char *name, rf_tensor *out)
{
    uint8_t magic[RF_IDX_MAGIC_SIZE];
    size_t count;
    RF_TRY(rf_stream_read(stream, magic, sizeof magic, &count));
    if (count == 0)
        return rf_error(RF_ERR_FORMAT, "%s is empty", path);
    if (count < sizeof magic)
        return rf_error(RF_ERR_FORMAT, "%s is truncated: it is too short for any header", path);
    if (rf_idx_recognize(magic))
        return rf_idx_read(path, magic, stream, out);
    if (rf_stream_is_gzipped(stream))
        return rf_error(RF_ERR_FORMAT, "%s is gzipped but not IDX; if it is HDF5, unpack it", path);
    if (!rf_hdf5_recognize(path))
        return rf_error(RF_ERR_FORMAT, "%s is neither an IDX nor an HDF5 file", path);

    rf_hdf5 *file;
    RF_TRY(rf_hdf5_open(path, &file));
    return rf_hdf5_close(file, read_dataset(path, file, name ? name : "", out));
}

static rf_status load(const char *path, const char *name, rf_tensor *values)
{
    rf_stream *stream;
    RF_TRY(rf_stream_open(path, &stream));
    rf_status status = read_values(path, stream, name, values);
    rf_stream_destroy(stream);
    RF_TRY(status);
    if (!values->shape.rank || !rf_tensor_count(values))
        return rf_error(RF_ERR_FORMAT, "%s has no examples%s%s: the shape is %s", path,
                        name ? " of " : "", name ? name : "", rf_shape_text(values->shape).text);
    return RF_OK;
}

rf_status rf_array_open(const char *path, const char *name, rf_array **out)
{
    rf_array *array = rf_alloc(1, sizeof *array);
    if (!array)
        return RF_ERR_MEMORY;
    rf_status status = load(path, name, &array->values);
    if (status == RF_OK)
        *out = array;
    else
        rf_array_destroy(array);
    return status;
}

void rf_array_destroy(rf_array *array)
{
    if (array)
        free(array->values.data);
    free(array);
}

rf_tensor rf_array_describe(const rf_array *array)
{
    return (rf_tensor){ array->values.dtype, array->values.shape, NULL };
}

rf_status rf_array_read_rows(rf_array *array, const int64_t *rows, size_t count, void *out)
{
    const char *data = array->values.data;
    size_t row_bytes = rf_tensor_row_bytes(&array->values);
    int64_t examples = array->values.shape.dims[0];
    for (size_t i = 0; i < count; i++) {
        if (rows[i] < 0 || rows[i] >= examples)
            return rf_error(RF_ERR_ARGUMENT, "there is no example %" PRId64 " among %" PRId64,
                            rows[i], examples);
        memcpy((char *)out + i * row_bytes, data + (size_t)rows[i] * row_bytes, row_bytes);
    }
    return RF_OK;
}

uint32_t rf_array_checksum(rf_array *array)
{
    const rf_tensor *values = &array->values;
    int64_t kind[] = { values->dtype, values->shape.rank };
    uLong crc = crc32_z(0, (const Bytef *)kind, sizeof kind);
    crc = crc32_z(crc, (const Bytef *)values->shape.dims,
                  (size_t)values->shape.rank * sizeof(int64_t));
    return (uint32_t)crc32_z(crc, values->data, rf_tensor_bytes(values));
}
