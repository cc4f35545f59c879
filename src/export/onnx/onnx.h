/* Translates a frozen graph to ONNX, op by op. */
#ifndef RF_EXPORT_ONNX_ONNX_H
#define RF_EXPORT_ONNX_ONNX_H

#include "export/signature.h"

/* `signature` becomes the property "rankflow.signature". Release *bytes with free().
 *
 * Errors: RF_ERR_UNSUPPORTED, which lists every op that has no translation. */
rf_status rf_onnx_write(const rf_job *job, const rf_frozen *model, const char *signature,
                        void **bytes, size_t *size);

#endif
