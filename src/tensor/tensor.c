#include "tensor/tensor.h"

#include <math.h>

rf_tensor rf_tensor_view(rf_dtype dtype, rf_shape shape, const void *data)
{
    return (rf_tensor){ dtype, shape, (void *)data };
}

size_t rf_tensor_count(const rf_tensor *tensor)
{
    size_t count = 1;
    for (int i = 0; i < tensor->shape.rank; i++)
        count *= (size_t)tensor->shape.dims[i];
    return count;
}

size_t rf_tensor_bytes(const rf_tensor *tensor)
{
    return rf_tensor_count(tensor) * rf_dtype_size(tensor->dtype);
}

size_t rf_tensor_row_bytes(const rf_tensor *tensor)
{
    rf_tensor row = { tensor->dtype, rf_shape_with_rows(tensor->shape, 1), NULL };
    return rf_tensor_bytes(&row);
}

rf_status rf_tensor_check(const rf_tensor *tensor)
{
    if (!rf_dtype_in(tensor->dtype, RF_ANY_DTYPE))
        return rf_error(RF_ERR_TYPE, "%d is not a dtype", (int)tensor->dtype);
    RF_TRY(rf_shape_check(tensor->shape));
    if (!rf_shape_is_known(tensor->shape))
        return rf_error(RF_ERR_SHAPE, "a tensor's shape must be fully known, not %s",
                        rf_shape_text(tensor->shape).text);
    if (!tensor->data && rf_tensor_count(tensor))
        return rf_error(RF_ERR_ARGUMENT, "the tensor's data is NULL");
    return RF_OK;
}

int64_t rf_tensor_int(const rf_tensor *tensor, size_t index)
{
    switch (tensor->dtype) {
    case RF_INT8:
        return ((const int8_t *)tensor->data)[index];
    case RF_INT16:
        return ((const int16_t *)tensor->data)[index];
    case RF_INT32:
        return ((const int32_t *)tensor->data)[index];
    case RF_INT64:
        return ((const int64_t *)tensor->data)[index];
    default:
        return ((const uint8_t *)tensor->data)[index];
    }
}

double rf_tensor_at(const rf_tensor *tensor, int64_t index)
{
    if (!tensor || !tensor->data || index < 0 || index >= rf_shape_count(tensor->shape))
        return NAN;
    int64_t part = rf_dtype_in(tensor->dtype, RF_COMPLEXES) ? 2 * index : index;
    if (tensor->dtype == RF_FLOAT32 || tensor->dtype == RF_COMPLEX64)
        return ((const float *)tensor->data)[part];
    if (tensor->dtype == RF_FLOAT64 || tensor->dtype == RF_COMPLEX128)
        return ((const double *)tensor->data)[part];
    if (rf_dtype_in(tensor->dtype, RF_HALVES))
        return rf_half_value(tensor->dtype, ((const uint16_t *)tensor->data)[index]);
    return rf_dtype_size(tensor->dtype) ? (double)rf_tensor_int(tensor, (size_t)index) : NAN;
}

static int64_t find_non_finite_half(const rf_tensor *tensor)
{
    const uint16_t *bits = tensor->data;
    for (size_t i = 0, count = rf_tensor_count(tensor); i < count; i++)
        if (!isfinite(rf_half_value(tensor->dtype, bits[i])))
            return (int64_t)i;
    return -1;
}

int64_t rf_tensor_find_non_finite(const rf_tensor *tensor)
{
    if (rf_dtype_in(tensor->dtype, RF_HALVES))
        return find_non_finite_half(tensor);
    if (!rf_dtype_in(tensor->dtype, RF_INEXACT))
        return -1;
    size_t parts = rf_dtype_in(tensor->dtype, RF_COMPLEXES) ? 2 : 1;
    size_t count = rf_tensor_count(tensor) * parts;
    bool single = rf_dtype_size(tensor->dtype) == parts * sizeof(float);
    const float *floats = tensor->data;
    const double *doubles = tensor->data;
    for (size_t i = 0; i < count; i++)
        if (single ? !isfinite(floats[i]) : !isfinite(doubles[i]))
            return (int64_t)(i / parts);
    return -1;
}

rf_status rf_tensor_check_finite(const rf_tensor *tensor)
{
    int64_t index = rf_tensor_find_non_finite(tensor);
    if (index < 0)
        return RF_OK;
    const char *what = isinf(rf_tensor_at(tensor, index)) ? "an infinity" : "a NaN";
    return rf_error(RF_ERR_NUMERIC, "found %s at element %lld of %s", what, (long long)index,
                    rf_shape_text(tensor->shape).text);
}

rf_status rf_tensor_copy(rf_pool *pool, const rf_tensor *tensor, rf_tensor *out)
{
    void *data = rf_pool_copy(pool, tensor->data, rf_tensor_bytes(tensor), 1);
    if (!data)
        return RF_ERR_MEMORY;
    *out = (rf_tensor){ tensor->dtype, tensor->shape, data };
    return RF_OK;
}
