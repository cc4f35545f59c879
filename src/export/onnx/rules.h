/* The tables that say what each op becomes in ONNX. */
#ifndef RF_EXPORT_ONNX_RULES_H
#define RF_EXPORT_ONNX_RULES_H

#include "export/onnx/node.h"

/* Gives the name of the output. */
typedef const char *rf_onnx_translation(rf_onnx_node *n);

/* Tables end with a zeroed row. */
typedef struct rf_onnx_rule {
    const char *ours, *theirs;
    rf_onnx_translation *translate; /* NULL where their op takes the same inputs */
} rf_onnx_rule;

extern const rf_onnx_rule rf_onnx_elementwise_rules[], rf_onnx_array_rules[],
    rf_onnx_network_rules[];

rf_onnx_translation rf_onnx_recurrent_layer;

#endif
