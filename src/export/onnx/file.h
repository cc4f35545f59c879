/* An ONNX model in the making. Tensors go by their names. A builder that fails keeps the failure
 * and returns "", and rf_onnx_pack() then reports it. */
#ifndef RF_EXPORT_ONNX_FILE_H
#define RF_EXPORT_ONNX_FILE_H

#include "data/names.h"
#include "graph/attr.h"
#include "import/onnx/node.h"

typedef struct rf_onnx_file {
    rf_pool pool;
    RF_VECTOR(RfOx__Node *) nodes;
    RF_VECTOR(RfOx__Tensor *) constants;
    RF_VECTOR(RfOx__ValueInfo *) inputs, declared;
    RfOx__ValueInfo *output;
    const char *stem; /* new tensors are named "STEM:N" */
    size_t n_named;
    rf_failure failure;
} rf_onnx_file;

/* Expands to the two arguments of a list of names. */
typedef const char *rf_onnx_text;
#define RF_NAMES(...) RF_ARRAY_OF(rf_onnx_text, __VA_ARGS__), RF_COUNT_OF(rf_onnx_text, __VA_ARGS__)

/* An input with a `stored_type`, such as "uint16", takes that and is cast. Gives the name of the
 * tensor that is like `like`. The first axis of the others is called "batch", and this one's is
 * called `first_axis`. */
const char *rf_onnx_add_input(rf_onnx_file *file, const char *name, const rf_tensor *like,
                              const char *first_axis, const char *stored_type);
const char *rf_onnx_add_text_input(rf_onnx_file *file, const char *name, rf_shape shape);

/* For strings from an op whose result ONNX's checker cannot infer. Gives `name`. */
const char *rf_onnx_declare_text(rf_onnx_file *file, const char *name, rf_shape shape);

void rf_onnx_set_output(rf_onnx_file *file, const char *name, const rf_tensor *like,
                        const char *value);

/* `attrs` are ints, floats, strings or lists of ints; it may be NULL. */
const char *rf_onnx_add_node(rf_onnx_file *file, const char *op, const char *const *in, size_t n_in,
                             const rf_attr *attrs);

/* Gives the latest node a list of strings as an attribute. It borrows the strings themselves. */
void rf_onnx_attach_strings(rf_onnx_file *file, const char *attribute, rf_names strings);

const char *rf_onnx_cast_to(rf_onnx_file *file, const char *value, rf_dtype dtype);

/* Gives the int64 `value`, unless any of `condition` is true. The run then fails in a node that is
 * named `why`. */
const char *rf_onnx_refuse_if(rf_onnx_file *file, const char *condition, const char *why,
                              const char *value);

/* Takes a vector of int64 through a step for each column of a matrix, and gives the last. */
typedef const char *rf_onnx_step(rf_onnx_file *file, const char *state, const char *column);
const char *rf_onnx_fold_columns(rf_onnx_file *file, rf_onnx_step *step, const char *first,
                                 const char *matrix);

/* Borrows the data until the file is packed. */
const char *rf_onnx_constant(rf_onnx_file *file, const rf_tensor *value);

const char *rf_onnx_string(rf_onnx_file *file, const char *text); /* likewise */

const char *rf_onnx_ints(rf_onnx_file *file, const int64_t *values, size_t count);

/* An infinity stands for an integer's limit. */
const char *rf_onnx_scalar(rf_onnx_file *file, rf_dtype dtype, double value);

/* The model gets one property. Release *bytes with free(). */
rf_status rf_onnx_pack(rf_onnx_file *file, const char *key, const char *value, void **bytes,
                       size_t *size);
void rf_onnx_release(rf_onnx_file *file);

#endif
