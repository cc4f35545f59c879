/* Tensors' types and elements as JSON values, which behave as base/json.h says. */
#ifndef RF_TENSOR_JSON_H
#define RF_TENSOR_JSON_H

#include "base/json.h"
#include "tensor/tensor.h"

/* Sets "dtype" and "shape". An unknown size, or an unknown rank, is null. */
void rf_json_set_type(json_t **object, rf_dtype dtype, rf_shape shape);

/* A complex number is a pair. */
json_t *rf_json_element(const rf_tensor *tensor, size_t index);

#endif
