/* What an import needs of a model: its nodes, and the values that must be known beforehand. */
#ifndef RF_IMPORT_ONNX_NEEDS_H
#define RF_IMPORT_ONNX_NEEDS_H

#include "import/onnx/call.h"

/* Also takes "x:0" for "x", as commands write it. *own is the name in the file. */
rf_status rf_onnx_find(const rf_onnx_model *model, const char *name, const char **own);

/* NULL if the op, or its form in the model's opset, is not supported. Those that hold graphs have
 * no rule. */
const rf_rule *rf_onnx_rule_of(const rf_onnx_model *model, const RfOx__Node *node);
bool rf_onnx_supports(const rf_onnx_model *model, const RfOx__Node *node);

/* "Det", "com.microsoft.Gelu", or "PRelu of opset 6". */
rf_short_text rf_onnx_op_text(const rf_onnx_model *model, const RfOx__Node *node);

/* Adds to `wanted` all names that those in it depend on, stopping at the `given` ones. Then refuses
 * the ops among them that we lack, all in one message. */
rf_status rf_onnx_find_needs(rf_onnx_model *model, const rf_map *given, rf_map *wanted);

bool rf_onnx_node_is_wanted(const RfOx__Node *node, const rf_map *given, const rf_map *wanted);

/* Whether an import must be given that input as a constant, as for the axes of a reduction. */
bool rf_onnx_needs_value(rf_onnx_model *model, const char *name);

#endif
