/* One ONNX node while a rule lowers it to nodes of ours.
 *
 * A rule fails as builders do: the graph keeps the first failure, and all that follows does
 * nothing. The functions here then give harmless values. A node is refused if its rule leaves one
 * of its attributes or inputs unread, or one of its outputs unset, so none is silently ignored. */
#ifndef RF_IMPORT_ONNX_CALL_H
#define RF_IMPORT_ONNX_CALL_H

#include "import/onnx/model.h"
#include "import/purpose.h"
#include "ops/basic.h"
#include "ops/shape.h"

/* A tensor of the file. Convolutions work with the channels last, and their results stay so until a
 * node needs ONNX's order. The other form is added when it is first asked for. */
typedef struct rf_operand {
    rf_value plain, last;
    bool was_made_last;
    const rf_value *items; /* in their place, for a sequence of tensors. The graph owns them */
    size_t n_items;
} rf_operand;

typedef struct rf_rule_slot {
    rf_operand *operand; /* NULL if it is left out */
    bool is_read;
    rf_shape for_any_batch;   /* what all batch sizes have in common */
    const rf_tensor *example; /* its value for some batch size, if shapes decide that; or NULL */
} rf_rule_slot;

typedef RF_VECTOR(rf_value) rf_updates;

typedef struct rf_rule_call {
    rf_graph *g;
    rf_pool *pool; /* lasts for this node */
    const rf_onnx_model *model;
    const RfOx__Node *node;
    const rf_map *wanted; /* the names that the import needs */
    const char *target;   /* from the rule */
    rf_import_purpose purpose;
    rf_updates *updates; /* what a training step must also run */
    rf_rule_slot *in;
    rf_operand *out;
    uint64_t attributes_read;
    int last_rank; /* if not 0, inputs and outputs have their channels last, as if of this rank */
} rf_rule_call;

/* Gives output 0. */
typedef rf_value rf_lower(rf_rule_call *c);

typedef struct rf_rule {
    const char *op;
    rf_lower *lower;
    const char *target; /* our op, where one function serves several */
    unsigned constants; /* a bit for each input whose value must be known */
    int since;          /* the first opset in which the op had today's meaning */
} rf_rule;

/* Fails the graph with RF_ERR_UNSUPPORTED. */
rf_value rf_rule_refuse(rf_rule_call *c, const char *format, ...) RF_PRINTF(2, 3);

bool rf_rule_has_failed(const rf_rule_call *c);
bool rf_rule_is(const rf_rule_call *c, const char *op);

/* Whether a batch norm or a dropout acts as in training, given what the node says. */
bool rf_rule_trains(const rf_rule_call *c, bool as_written);

/* ---- Attributes ---- */

/* NULL if it is absent. */
const RfOx__Attribute *rf_rule_attribute(rf_rule_call *c, const char *name,
                                         enum rf_attribute_type type);
int64_t rf_rule_int(rf_rule_call *c, const char *name, int64_t fallback);
double rf_rule_float(rf_rule_call *c, const char *name, double fallback);

/* The place of its value among `choices`, which spaces separate. The first is the default. */
int rf_rule_choice(rf_rule_call *c, const char *name, const char *choices);

/* `count` numbers from `least` to INT32_MAX, or copies of `least` if it is absent. */
bool rf_rule_sizes(rf_rule_call *c, const char *name, int count, int64_t least, int64_t *out);

/* Integers that are an attribute in older opsets and a known input in later ones. */
rf_int_list rf_rule_list(rf_rule_call *c, const char *name, size_t input);

/* ---- Inputs and outputs ---- */

bool rf_rule_has(const rf_rule_call *c, size_t input);
bool rf_rule_wants(const rf_rule_call *c, size_t output);
rf_value rf_rule_input(rf_rule_call *c, size_t input);
rf_value rf_rule_input_last(rf_rule_call *c, size_t input);

/* In ONNX's order. It adds no transposition. */
rf_shape rf_rule_input_shape(rf_rule_call *c, size_t input);

/* An input whose value is known. After a failure it has no elements. */
rf_tensor rf_rule_constant(rf_rule_call *c, size_t input);

/* The one element of such an input. */
double rf_rule_number(rf_rule_call *c, size_t input, double fallback);

void rf_rule_set(rf_rule_call *c, size_t output, rf_value value);

/* For a rule to return: output 0 has its channels last. */
rf_value rf_rule_made_last(rf_rule_call *c, rf_value value);

/* Has rf_rule_input() give all inputs with their channels last, if one was made so. */
void rf_rule_follow_layout(rf_rule_call *c);

rf_value rf_operand_plain(rf_graph *g, rf_operand *operand);
rf_shape rf_operand_shape(const rf_operand *operand);

/* ---- Shapes and axes ---- */

/* Refuses an unknown rank, and gives a scalar's shape for it. */
rf_shape rf_rule_shape(rf_rule_call *c, rf_value x);

/* Counts a negative axis from the end. */
int rf_rule_axis(rf_rule_call *c, int64_t axis, int rank);

/* The same for an axis of input 0. */
int rf_rule_input_axis(rf_rule_call *c, int64_t axis);

/* Refuses a length that is unknown or 0, and gives 1 for it. */
int64_t rf_rule_length(rf_rule_call *c, rf_shape shape, int axis);

/* The axes first, ..., end - 1. */
rf_ints rf_axis_run(int first, int end);

/* ---- Building ---- */

rf_value rf_rule_add(rf_rule_call *c, const char *op, const rf_value *in, size_t n_in,
                     const rf_attr *attrs);
#define RF_RULE_ADD(c, op, ...) rf_rule_add(c, op, RF_LIST(__VA_ARGS__), NULL)

static inline rf_value rf_nth_output(rf_value first, int index)
{
    return first.graph ? (rf_value){ first.graph, first.node, index } : RF_NONE;
}

rf_value rf_rule_integer(rf_rule_call *c, int64_t value);
rf_value rf_rule_cast(rf_rule_call *c, rf_value x, rf_dtype dtype);

/* A tensor from the file. */
rf_value rf_rule_stored(rf_rule_call *c, const RfOx__Tensor *stored);

/* A constant is transposed now, however large, and not in each step. */
rf_value rf_rule_transpose(rf_rule_call *c, rf_value x, rf_ints order);

/* Whether the shape is known, but perhaps only for a fixed batch size that the trainer will free. A
 * Shape node then has the same known value as a constant would, and follows the batch. */
bool rf_rule_may_change_batch(const rf_rule_call *c, rf_shape shape);

/* An int64 scalar. */
rf_value rf_rule_dimension(rf_rule_call *c, rf_value x, int axis);

/* 0, 1, ... for each place on x's axis, as int64, shaped to broadcast against x. */
rf_value rf_rule_places(rf_rule_call *c, rf_value x, int axis);

/* A vector, shaped to lie along that axis of a tensor of that rank. */
rf_value rf_rule_along(rf_rule_call *c, rf_value vector, int axis, int rank);

/* x[..., begin:end:step, ...], as in Python. */
rf_value rf_rule_cut(rf_rule_call *c, rf_value x, int axis, int64_t begin, int64_t end,
                     int64_t step);

/* A matrix, whose rows are x's axes before `axis`. */
rf_value rf_rule_flatten(rf_rule_call *c, rf_value x, int axis);

rf_value rf_rule_reshape_like(rf_rule_call *c, rf_value x, rf_value like);

/* x's places on an axis, in the order of a table. */
rf_value rf_rule_pick(rf_rule_call *c, rf_value x, int axis, const int64_t *places, int64_t count);

/* A number from the file as an integer of at most 2^40 in size, so that sums cannot overflow. */
int64_t rf_rule_saturate(double number);

/* Room for the elements of a constant. Refuses more than a model has any use for. */
void *rf_rule_alloc(rf_rule_call *c, int64_t count, size_t size);

#endif
