/* Adding an ONNX model's nodes to a graph. */
#ifndef RF_IMPORT_ONNX_IMPORT_H
#define RF_IMPORT_ONNX_IMPORT_H

#include "import/onnx/model.h"
#include "import/purpose.h"
#include "rankflow/graph_file.h"

/* May be among an import's outputs: a node that runs the updates of a training step. */
#define RF_ONNX_UPDATES "(updates)"

/* As rf_graph_import(). With no outputs in the options, it adds what the model's own need. */
rf_status rf_onnx_import(rf_onnx_model *model, rf_graph *g, const rf_import_options *options,
                         rf_import_purpose purpose, rf_value *outputs);

/* The dtype and shape of an input or an initializer. Errors: RF_ERR_NOT_FOUND; RF_ERR_UNSUPPORTED,
 * also for a tensor that a node makes. */
rf_status rf_onnx_describe(const rf_onnx_model *model, const char *name, rf_tensor *out);

#endif
