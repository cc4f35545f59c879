/* A model's inputs in ONNX: either what its placeholders take, or the data's own values, with nodes
 * that do what the readers of data would. */
#ifndef RF_EXPORT_ONNX_INPUTS_H
#define RF_EXPORT_ONNX_INPUTS_H

#include "export/onnx/file.h"
#include "export/signature.h"

/* Adds all of them, and has `fed` map each placeholder's name to the name of its tensor. */
rf_status rf_onnx_add_inputs(rf_onnx_file *file, const rf_job *job, const rf_frozen *model,
                             rf_map *fed);

#endif
