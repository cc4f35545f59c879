/* What the translations of ops to ONNX share.
 *
 * Our images are NHWC, but ONNX's windows slide over NCHW. So a tensor of four axes may exist in
 * either layout, and gets the other only when an op asks for it. Element-wise ops take whichever is
 * there, so a convolutional network is transposed once at each end. */
#ifndef RF_EXPORT_ONNX_RULES_H
#define RF_EXPORT_ONNX_RULES_H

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
typedef struct rf_onnx_step {
    rf_onnx_file *file;
    rf_onnx_value **values; /* by node id, then by output */
    const rf_node *node;
    const char *op;        /* ONNX's, from the table */
    const char *const *in; /* of an element-wise op: its inputs, all in one layout */
    size_t output;         /* the one to make */
    rf_onnx_layout layout; /* of that output; a translation may set it */
} rf_onnx_step;

/* Gives the name of the output. */
typedef const char *rf_onnx_translation(rf_onnx_step *step);

/* Tables end with a zeroed row. */
typedef struct rf_onnx_rule {
    const char *ours, *theirs;
    rf_onnx_translation *translate; /* NULL where their op takes the same inputs */
} rf_onnx_rule;

extern const rf_onnx_rule rf_onnx_elementwise_rules[], rf_onnx_array_rules[],
    rf_onnx_network_rules[];

/* ---- For translations. As in onnx_file.h, failures are kept and give "". ---- */

const char *rf_onnx_input_in(rf_onnx_step *step, size_t index, rf_onnx_layout layout);
const char *rf_onnx_input(rf_onnx_step *step, size_t index); /* as it is */
const char *rf_onnx_input_int64(rf_onnx_step *step, size_t index);

/* The input as `shape`, which has its elements, with its axes then put in `order`. That of a
 * constant is a constant. */
const char *rf_onnx_input_transposed(rf_onnx_step *step, size_t index, rf_shape shape,
                                     const int64_t order[4]);

/* An input that is a constant of integers, as a flat list. Otherwise fails, and has no items. */
rf_int_list rf_onnx_input_ints(rf_onnx_step *step, size_t index);

const char *rf_onnx_cast(rf_onnx_step *step, const char *value, rf_dtype dtype);

/* Fails with "ONNX export needs NEED". */
const char *rf_onnx_refuse(rf_onnx_step *step, const char *need);

#define RF_ONNX_OP(step, op, ...) rf_onnx_node((step)->file, op, RF_NAMES(__VA_ARGS__), NULL)
#define RF_ONNX_INTS(step, ...) \
    rf_onnx_ints((step)->file, RF_ARRAY_OF(int64_t, __VA_ARGS__), RF_COUNT_OF(int64_t, __VA_ARGS__))

#endif
