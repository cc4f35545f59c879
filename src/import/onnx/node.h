/* Questions about one node of an ONNX file. */
#ifndef RF_IMPORT_ONNX_NODE_H
#define RF_IMPORT_ONNX_NODE_H

#include "base/memory.h"
#include "import/onnx/model.pb-c.h"

enum rf_attribute_type {
    RF_ATTRIBUTE_FLOAT = 1,
    RF_ATTRIBUTE_INT,
    RF_ATTRIBUTE_STRING,
    RF_ATTRIBUTE_TENSOR,
    RF_ATTRIBUTE_GRAPH,
    RF_ATTRIBUTE_FLOATS,
    RF_ATTRIBUTE_INTS,
    RF_ATTRIBUTE_STRINGS,
};

bool rf_onnx_is_own_domain(const char *domain);

/* Whether it is that op of ONNX's own domain. */
bool rf_onnx_node_is(const RfOx__Node *node, const char *op);

/* NULL if the node lacks it. */
RfOx__Attribute *rf_onnx_node_attribute(const RfOx__Node *node, const char *name);

/* The node's name or, since that is optional, its first output's. */
const char *rf_onnx_node_name(const RfOx__Node *node);

/* A name of the file, as a graph can hold it: other characters become '_'. NULL without memory. */
char *rf_onnx_as_node_name(rf_pool *pool, const char *text);

#endif
