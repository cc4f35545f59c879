/* Which initializers are trained. ONNX stores weights, statistics and constants alike. */
#ifndef RF_IMPORT_ONNX_WEIGHTS_H
#define RF_IMPORT_ONNX_WEIGHTS_H

#include "import/onnx/model.h"

/* Sets each name's role and variable, and whether the model is in training mode. */
rf_status rf_onnx_find_weights(rf_onnx_model *model);

/* Refuses to train a model whose exporter is known to have folded parameters into others, or to
 * have left out a part of training. */
rf_status rf_onnx_check_weights(const rf_onnx_model *model);

/* One line on what the model trains as, and what its file cannot show. NULL without memory. */
const char *rf_onnx_describe_training(const rf_onnx_model *model, rf_pool *pool);

/* Whether an initializer of a graph within a node would be trained, if it were the main graph's. */
bool rf_onnx_is_inner_parameter(const rf_onnx_model *model, const RfOx__Graph *graph,
                                const RfOx__Tensor *stored);

#endif
