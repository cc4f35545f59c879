#include "tensor/json.h"

void rf_json_set_type(json_t **object, rf_dtype dtype, rf_shape shape)
{
    json_t *sizes = shape.rank == RF_UNKNOWN ? json_null() : json_array();
    for (int i = 0; i < shape.rank; i++)
        rf_json_append(&sizes,
                       shape.dims[i] == RF_UNKNOWN ? json_null() : json_integer(shape.dims[i]));
    rf_json_set(object, "dtype", json_string(rf_dtype_name(dtype)));
    rf_json_set(object, "shape", sizes);
}

json_t *rf_json_element(const rf_tensor *tensor, size_t index)
{
    if (rf_dtype_in(tensor->dtype, RF_INTEGERS))
        return json_integer(rf_tensor_int(tensor, index));
    double real = rf_tensor_at(tensor, (int64_t)index);
    if (tensor->dtype == RF_BOOL)
        return json_boolean(real != 0);
    if (tensor->dtype != RF_COMPLEX64 && tensor->dtype != RF_COMPLEX128)
        return rf_json_number(real);
    double imaginary = tensor->dtype == RF_COMPLEX64
                           ? ((const float *)tensor->data)[2 * index + 1]
                           : ((const double *)tensor->data)[2 * index + 1];
    return json_pack("[oo]", rf_json_number(real), rf_json_number(imaginary));
}
