/* A node on its way to ONNX, and what the translations of all ops do with one.
 *
 * Our images are NHWC, but ONNX's windows slide over NCHW. So a tensor of four axes may exist in
 * either layout, and gets the other only when an op asks for it. Element-wise ops take whichever is
 * there, so a convolutional network is transposed once at each end. */
#ifndef RF_EXPORT_ONNX_NODE_H
#define RF_EXPORT_ONNX_NODE_H

#include "export/onnx/file.h"
#include "graph/graph.h"

typedef enum rf_onnx_layout {
    RF_AS_IS,
    RF_CHANNELS_FIRST,
    RF_LAYOUTS
} rf_onnx_layout;

typedef struct rf_onnx_value {
    const char *in[RF_LAYOUTS]; /* NULL until it is made */
} rf_onnx_value;

/* The translation of one node. */
typedef struct rf_onnx_node {
    rf_onnx_file *file;
    rf_onnx_value **values; /* by node id, then by output */
    const bool *may_be_nan; /* by node id: see nans.h */
    const rf_node *source;
    const char *op;        /* ONNX's, from the table */
    const char *const *in; /* of an element-wise op: its inputs, all in one layout */
    size_t output;         /* the one to make */
    rf_onnx_layout layout; /* of that output; a translation may set it */
} rf_onnx_node;

/* ---- As in file.h, failures are kept and give "". ---- */

rf_onnx_value *rf_onnx_input_value(const rf_onnx_node *n, size_t index);
const char *rf_onnx_input_in(rf_onnx_node *n, size_t index, rf_onnx_layout layout);
const char *rf_onnx_input(rf_onnx_node *n, size_t index); /* as it is */
const char *rf_onnx_input_int64(rf_onnx_node *n, size_t index);

/* The input as `shape`, which has its elements, with its axes then put in `order`. That of a
 * constant is a constant. */
const char *rf_onnx_input_transposed(rf_onnx_node *n, size_t index, rf_shape shape,
                                     const int64_t order[4]);

/* An input that is a constant of integers, as a flat list. Otherwise fails, and has no items. */
rf_int_list rf_onnx_input_ints(rf_onnx_node *n, size_t index);

const char *rf_onnx_cast(rf_onnx_node *n, const char *value, rf_dtype dtype);

/* Whether the input is known to have no elements. */
bool rf_onnx_input_is_empty(const rf_onnx_node *n, size_t index);

/* Fails with "ONNX export needs NEED". */
const char *rf_onnx_refuse(rf_onnx_node *n, const char *need);

#define RF_ONNX_OP(n, op, ...) rf_onnx_add_node((n)->file, op, RF_NAMES(__VA_ARGS__), NULL)
#define RF_ONNX_INTS(n, ...) \
    rf_onnx_ints((n)->file, RF_ARRAY_OF(int64_t, __VA_ARGS__), RF_COUNT_OF(int64_t, __VA_ARGS__))

#endif
