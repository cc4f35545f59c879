/* ONNX's types and stored tensors, as ours. */
#ifndef RF_IMPORT_ONNX_TENSOR_H
#define RF_IMPORT_ONNX_TENSOR_H

#include "import/onnx/model.h"

/* RF_NO_DTYPE for one that we lack. */
rf_dtype rf_onnx_dtype(int64_t code);

/* The same, but with RF_ERR_UNSUPPORTED, which names it. */
rf_status rf_onnx_find_dtype(int64_t code, rf_dtype *out);

/* ONNX's number for a dtype of ours. */
int32_t rf_onnx_dtype_code(rf_dtype dtype);

/* These two give a dtype and a shape, and no data. */
rf_status rf_onnx_describe_value(const RfOx__ValueInfo *info, rf_tensor *out);
rf_status rf_onnx_describe_tensor(const RfOx__Tensor *stored, rf_tensor *out);

/* Its data lives in the model or in `pool`. External data is read now. */
rf_status rf_onnx_read_tensor(const rf_onnx_model *model, const RfOx__Tensor *stored, rf_pool *pool,
                              rf_tensor *out);

/* Whether the tensor, which may be NULL, has its data in that external file. */
bool rf_onnx_is_stored_in(const rf_onnx_model *model, const RfOx__Tensor *stored, const char *path);

#endif
