#include "import/onnx/tensor.h"

#include <ctype.h>
#include <errno.h>
#include <inttypes.h>
#include <string.h>
#include <sys/stat.h>

#include "import/model_folder.h"

#define EXTERNAL 1 /* a data_location */

/* By ONNX's number. */
static const struct {
    const char *name;
    rf_dtype dtype;
} types[] = {
    { "undefined", RF_NO_DTYPE },  { "float", RF_FLOAT32 },
    { "uint8", RF_UINT8 },         { "int8", RF_INT8 },
    { "uint16", RF_NO_DTYPE },     { "int16", RF_INT16 },
    { "int32", RF_INT32 },         { "int64", RF_INT64 },
    { "string", RF_NO_DTYPE },     { "bool", RF_BOOL },
    { "float16", RF_FLOAT16 },     { "double", RF_FLOAT64 },
    { "uint32", RF_NO_DTYPE },     { "uint64", RF_NO_DTYPE },
    { "complex64", RF_COMPLEX64 }, { "complex128", RF_COMPLEX128 },
    { "bfloat16", RF_BFLOAT16 },
};

/* Complex tensors are only written. */
rf_dtype rf_onnx_dtype(int64_t code)
{
    rf_dtype dtype = (uint64_t)code < RF_LENGTH(types) ? types[code].dtype : RF_NO_DTYPE;
    return rf_dtype_in(dtype, RF_COMPLEXES) ? RF_NO_DTYPE : dtype;
}

int32_t rf_onnx_dtype_code(rf_dtype dtype)
{
    int32_t code = RF_LENGTH(types) - 1;
    while (code && types[code].dtype != dtype)
        code--;
    return code;
}

rf_status rf_onnx_find_dtype(int64_t code, rf_dtype *out)
{
    *out = rf_onnx_dtype(code);
    if (*out != RF_NO_DTYPE)
        return RF_OK;
    if ((uint64_t)code < RF_LENGTH(types))
        return rf_error(RF_ERR_UNSUPPORTED, "the dtype %s is not supported", types[code].name);
    return rf_error(RF_ERR_UNSUPPORTED,
                    "the dtype %" PRId64 ", of 8 bits or fewer, is not supported", code);
}

static rf_status check_rank(size_t rank)
{
    if (rank > RF_MAX_RANK)
        return rf_error(RF_ERR_UNSUPPORTED, "it has %zu axes; the limit is %d", rank, RF_MAX_RANK);
    return RF_OK;
}

rf_status rf_onnx_describe_value(const RfOx__ValueInfo *info, rf_tensor *out)
{
    const RfOx__TensorType *type = info->type ? info->type->tensor_type : NULL;
    *out = (rf_tensor){ .shape = RF_ANY_SHAPE };
    if (!type)
        return rf_error(RF_ERR_UNSUPPORTED,
                        "a sequence, a map or an optional value is not supported");
    RF_TRY(rf_onnx_find_dtype(type->elem_type, &out->dtype));
    if (!type->shape)
        return RF_OK;
    RF_TRY(check_rank(type->shape->n_dim));
    out->shape.rank = (int)type->shape->n_dim;
    for (int i = 0; i < out->shape.rank; i++) {
        const RfOx__Dim *dim = type->shape->dim[i];
        out->shape.dims[i] =
            dim->has_dim_value && dim->dim_value >= 0 ? dim->dim_value : RF_UNKNOWN;
    }
    return rf_shape_check(out->shape);
}

rf_status rf_onnx_describe_tensor(const RfOx__Tensor *stored, rf_tensor *out)
{
    RF_TRY(check_rank(stored->n_dims));
    *out = (rf_tensor){ .shape.rank = (int)stored->n_dims };
    for (int i = 0; i < out->shape.rank; i++) {
        out->shape.dims[i] = stored->dims[i];
        if (stored->dims[i] < 0)
            return rf_error(RF_ERR_FORMAT, "it has an axis of length %" PRId64, stored->dims[i]);
    }
    RF_TRY(rf_onnx_find_dtype(stored->data_type, &out->dtype));
    return rf_shape_check(out->shape);
}

static rf_status check_size(const rf_tensor *tensor, uint64_t bytes)
{
    if (bytes == rf_tensor_bytes(tensor))
        return RF_OK;
    return rf_error(RF_ERR_FORMAT, "it holds %" PRIu64 " bytes, but %s %s takes %zu", bytes,
                    rf_dtype_name(tensor->dtype), rf_shape_text(tensor->shape).text,
                    rf_tensor_bytes(tensor));
}

/* ---- External data ---- */

static const char *property(const RfOx__Tensor *stored, const char *key)
{
    for (size_t i = 0; i < stored->n_external_data; i++)
        if (strcmp(stored->external_data[i]->key, key) == 0)
            return stored->external_data[i]->value;
    return NULL;
}

/* Leaves *out as it is if the key is absent. */
static rf_status read_number(const RfOx__Tensor *stored, const char *key, uint64_t *out)
{
    const char *text = property(stored, key);
    if (!text)
        return RF_OK;
    char *end;
    errno = 0;
    *out = strtoull(text, &end, 10);
    if (errno || *end || !isdigit((unsigned char)*text))
        return rf_error(RF_ERR_FORMAT, "the %s of its external data is \"%s\"", key, text);
    return RF_OK;
}

static rf_status locate(const rf_onnx_model *model, const char *location, rf_path *out)
{
    if (!location || !*model->folder.text)
        return rf_error(RF_ERR_FORMAT, "its data is external, but no file is known to hold it");
    rf_status status = rf_model_folder_find(model->folder.text, location, out);
    return status == RF_OK ? RF_OK : rf_error_wrap(status, "cannot find its external data");
}

static rf_status read_external(const rf_onnx_model *model, const RfOx__Tensor *stored,
                               rf_pool *pool, rf_tensor *out)
{
    rf_path path;
    uint64_t offset = 0, length = rf_tensor_bytes(out);
    RF_TRY(locate(model, property(stored, "location"), &path));
    RF_TRY(read_number(stored, "offset", &offset));
    RF_TRY(read_number(stored, "length", &length));
    RF_TRY(check_size(out, length));
    struct stat about;
    if (stat(path.text, &about) != 0)
        return rf_error_errno(RF_ERR_IO, "cannot open %s", path.text);
    uint64_t size = (uint64_t)about.st_size;
    if (offset > size || length > size - offset)
        return rf_error(RF_ERR_FORMAT, "%s is truncated: it ends before this tensor does",
                        path.text);
    out->data = rf_pool_alloc(pool, length, 1);
    if (!out->data)
        return RF_ERR_MEMORY;
    FILE *stream = fopen(path.text, "rbe");
    bool is_read = stream && fseeko(stream, (off_t)offset, SEEK_SET) == 0 &&
                   fread(out->data, 1, length, stream) == length;
    rf_status status = is_read ? RF_OK : rf_error_errno(RF_ERR_IO, "cannot read %s", path.text);
    if (stream)
        fclose(stream);
    return status;
}

bool rf_onnx_is_stored_in(const rf_onnx_model *model, const RfOx__Tensor *stored, const char *path)
{
    rf_path own;
    return stored && stored->data_location == EXTERNAL &&
           locate(model, property(stored, "location"), &own) == RF_OK &&
           rf_path_is_same(own.text, path);
}

/* ---- Data in the file ---- */

static rf_status take(void *data, size_t bytes, rf_tensor *out)
{
    out->data = data;
    return check_size(out, bytes);
}

/* A narrow element, or the bits of a half, is the low end of an int32. */
static rf_status narrow(const RfOx__Tensor *stored, rf_pool *pool, rf_tensor *out)
{
    size_t size = rf_dtype_size(out->dtype);
    RF_TRY(check_size(out, stored->n_int32_data * size));
    out->data = rf_pool_alloc(pool, stored->n_int32_data, size);
    for (size_t i = 0; out->data && i < stored->n_int32_data; i++)
        memcpy((char *)out->data + i * size, &stored->int32_data[i], size);
    return out->data ? RF_OK : RF_ERR_MEMORY;
}

static rf_status read_elements(const rf_onnx_model *model, const RfOx__Tensor *stored,
                               rf_pool *pool, rf_tensor *out)
{
    if (!rf_tensor_count(out))
        return take(pool, 0, out); /* any address but NULL */
    if (stored->data_location == EXTERNAL)
        return read_external(model, stored, pool, out);
    if (stored->raw_data.len)
        return take(stored->raw_data.data, stored->raw_data.len, out);
    if (out->dtype == RF_FLOAT32)
        return take(stored->float_data, stored->n_float_data * sizeof(float), out);
    if (out->dtype == RF_FLOAT64)
        return take(stored->double_data, stored->n_double_data * sizeof(double), out);
    if (out->dtype == RF_INT64)
        return take(stored->int64_data, stored->n_int64_data * sizeof(int64_t), out);
    return narrow(stored, pool, out);
}

rf_status rf_onnx_read_tensor(const rf_onnx_model *model, const RfOx__Tensor *stored, rf_pool *pool,
                              rf_tensor *out)
{
    RF_TRY(rf_onnx_describe_tensor(stored, out));
    RF_TRY(read_elements(model, stored, pool, out));
    uint8_t *flags = out->data;
    for (size_t i = 0; out->dtype == RF_BOOL && i < rf_tensor_count(out); i++)
        flags[i] = flags[i] != 0;
    return RF_OK;
}
