/* A model without the values of its variables. A trained model keeps it, so that an export can give
 * back the file that training started from, with its own nodes and names and the new weights. */
#ifndef RF_IMPORT_ONNX_SKELETON_H
#define RF_IMPORT_ONNX_SKELETON_H

#include "graph/graph.h"
#include "import/onnx/model.h"

#define RF_ONNX_SKELETON "onnx/skeleton" /* the name of its node, a constant of bytes */

/* Adds that node to `g`, which has the model's variables. The skeleton is in evaluation mode. This
 * takes the model apart, so it can then only be destroyed. */
rf_status rf_onnx_add_skeleton(rf_onnx_model *model, rf_graph *g);

/* Fills value->data, whose dtype and shape are set. */
typedef rf_status rf_weight_reader(void *context, const char *variable, const rf_tensor *value);

/* Puts the weights into a parsed skeleton, and writes it. Release *bytes with free(). */
rf_status rf_onnx_fill_skeleton(rf_onnx_model *model, rf_weight_reader *read, void *context,
                                void **bytes, size_t *size);

#endif
