/* Ops of your own. Define and register them on every rank, before rf_cluster_open(). */
#ifndef RANKFLOW_CUSTOM_OP_H
#define RANKFLOW_CUSTOM_OP_H

#include "rankflow/graph.h"

typedef struct rf_op rf_op;

/* Checks the inputs and sets each output's dtype and shape. `data` is NULL throughout. It is called
 * as the graph is built, when shapes may have unknown parts, and again for each plan. */
typedef rf_status rf_shape_rule(const rf_tensor *inputs, rf_tensor *outputs, void *context);

/* Fills the outputs' data. It may run on any thread, and ahead of time if the inputs are constant.
 * To fail, return rf_error(...). */
typedef rf_status rf_kernel(const rf_tensor *inputs, const rf_tensor *outputs, void *context);

/* Builds dx[i], the gradient for inputs[i], from dy[j], that for outputs[j]. Each dx[i] starts as
 * RF_NONE, which means no gradient. */
typedef void rf_gradient_rule(rf_graph *g, const rf_value *inputs, const rf_value *outputs,
                              const rf_value *dy, rf_value *dx, void *context);

/* Ownership: `name` is copied. The op lasts as long as the process, and so must `context`. */
RF_API RF_MUST_CHECK rf_status rf_op_create(const char *name, size_t n_inputs, size_t n_outputs,
                                            void *context, rf_op **out);

/* Without a shape rule, every output is like the first input. */
RF_API void rf_op_set_shape_rule(rf_op *op, rf_shape_rule *rule);
RF_API void rf_op_set_kernel(rf_op *op, rf_kernel *kernel);
RF_API void rf_op_set_gradient(rf_op *op, rf_gradient_rule *rule);

/* Says that the kernel has state or side effects, so it runs exactly once per run that needs it. */
RF_API void rf_op_set_stateful(rf_op *op);

/* Errors: RF_ERR_EXISTS if the name is taken; RF_ERR_ARGUMENT if there is no kernel. The op is
 * freed on failure. */
RF_API RF_MUST_CHECK rf_status rf_op_register(rf_op *op);

/* A builder: adds a node of the registered op `name`. Returns its first output, or the node if it
 * has none. */
RF_API rf_value rf_apply_op(rf_graph *g, const char *name, const rf_value *inputs, size_t count);

/* An attribute of a node, with TensorFlow's name. The functions below make one, and its members are
 * private. It borrows what it points to. */
typedef struct rf_attribute {
    const char *name;
    int kind;
    int64_t integer;
    float real;
    rf_tensor tensor;
} rf_attribute;

RF_API rf_attribute rf_attribute_int(const char *name, int64_t value);
RF_API rf_attribute rf_attribute_float(const char *name, float value);
RF_API rf_attribute rf_attribute_bool(const char *name, bool value);
RF_API rf_attribute rf_attribute_dtype(const char *name, rf_dtype value);
RF_API rf_attribute rf_attribute_string(const char *name, const char *value);
RF_API rf_attribute rf_attribute_shape(const char *name, rf_shape value);
RF_API rf_attribute rf_attribute_tensor(const char *name, rf_tensor value);
RF_API rf_attribute rf_attribute_ints(const char *name, const int64_t *values, size_t count);

/* Expands to two arguments: the attributes and their number. */
#define RF_ATTRIBUTES(...) \
    RF_ARRAY_OF(rf_attribute, __VA_ARGS__), RF_COUNT_OF(rf_attribute, __VA_ARGS__)

/* rf_apply_op() with attributes, which are copied. Those that are left out have their defaults, and
 * those that record the inputs' dtypes and number are filled in. One that the op lacks fails. */
RF_API rf_value rf_apply_op_with(rf_graph *g, const char *name, const rf_value *inputs,
                                 size_t count, const rf_attribute *attributes, size_t n_attributes);

/* Output `index` of the node that makes `value`; RF_NONE if there is none. */
RF_API rf_value rf_value_output(rf_value value, int index);

#endif
