/* A model that was trained from an ONNX file, as that file with the new weights. */
#ifndef RF_EXPORT_ONNX_ORIGINAL_H
#define RF_EXPORT_ONNX_ORIGINAL_H

#include "import/onnx/model.h"
#include "rankflow/checkpoint.h"
#include "train/job/job.h"

/* Leaves *out NULL if the model came from elsewhere, or if its inputs are encoded or filled in,
 * which the file's own nodes do not do. */
rf_status rf_original_open(const rf_job *job, rf_checkpoint *checkpoint, rf_onnx_model **out);

/* Release *bytes and *signature, which is as docs/export.md describes it, with free(). */
rf_status rf_original_write(const rf_job *job, rf_onnx_model *model, rf_checkpoint *checkpoint,
                            void **bytes, size_t *size, char **signature);

/* A line for each input and output, for people. */
void rf_original_print(const rf_onnx_model *model, FILE *stream);

#endif
