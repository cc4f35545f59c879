/* `rankflow inspect` of an ONNX model. */
#ifndef RF_TOOLS_INSPECT_ONNX_H
#define RF_TOOLS_INSPECT_ONNX_H

#include "import/onnx/model.h"

rf_status rf_inspect_onnx(const char *path, const rf_onnx_model *model, bool json, FILE *stream);

#endif
