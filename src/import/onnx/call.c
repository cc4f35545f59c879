#include "import/onnx/call.h"

#include <inttypes.h>
#include <math.h>
#include <stdarg.h>
#include <string.h>

#include "import/onnx/tensor.h"

#define MAX_TABLE_LENGTH (1 << 24)

rf_value rf_rule_refuse(rf_rule_call *c, const char *format, ...)
{
    char text[RF_MESSAGE_SIZE];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    return rf_graph_fail(c->g, rf_error(RF_ERR_UNSUPPORTED, "%s", text));
}

bool rf_rule_has_failed(const rf_rule_call *c)
{
    return c->g->failure.status != RF_OK;
}

bool rf_rule_is(const rf_rule_call *c, const char *op)
{
    return strcmp(c->node->op_type, op) == 0;
}

/* In a model that was saved for training, a node that says otherwise was frozen on purpose. */
bool rf_rule_trains(const rf_rule_call *c, bool as_written)
{
    if (c->purpose == RF_IMPORT_TO_RUN)
        return as_written;
    return c->purpose == RF_IMPORT_TO_TRAIN && (as_written || !c->model->is_in_training_mode);
}

/* ---- Attributes ---- */

const RfOx__Attribute *rf_rule_attribute(rf_rule_call *c, const char *name,
                                         enum rf_attribute_type type)
{
    for (size_t i = 0; i < c->node->n_attribute; i++) {
        const RfOx__Attribute *attribute = c->node->attribute[i];
        if (strcmp(attribute->name, name) != 0)
            continue;
        c->attributes_read |= UINT64_C(1) << i;
        if (attribute->type == (int32_t)type && (type != RF_ATTRIBUTE_TENSOR || attribute->t))
            return attribute;
        rf_rule_refuse(c, "the attribute %s has the wrong type", name);
    }
    return NULL;
}

int64_t rf_rule_int(rf_rule_call *c, const char *name, int64_t fallback)
{
    const RfOx__Attribute *attribute = rf_rule_attribute(c, name, RF_ATTRIBUTE_INT);
    return attribute ? attribute->i : fallback;
}

double rf_rule_float(rf_rule_call *c, const char *name, double fallback)
{
    const RfOx__Attribute *attribute = rf_rule_attribute(c, name, RF_ATTRIBUTE_FLOAT);
    return attribute ? attribute->f : fallback;
}

int rf_rule_choice(rf_rule_call *c, const char *name, const char *choices)
{
    const RfOx__Attribute *attribute = rf_rule_attribute(c, name, RF_ATTRIBUTE_STRING);
    if (!attribute)
        return 0;
    for (int place = 0; *choices; place++) {
        size_t length = strcspn(choices, " ");
        if (strlen(attribute->s) == length && memcmp(attribute->s, choices, length) == 0)
            return place;
        choices += length + (choices[length] == ' ');
    }
    rf_rule_refuse(c, "%s \"%s\" is not supported", name, attribute->s);
    return 0;
}

bool rf_rule_sizes(rf_rule_call *c, const char *name, int count, int64_t least, int64_t *out)
{
    const RfOx__Attribute *attribute = rf_rule_attribute(c, name, RF_ATTRIBUTE_INTS);
    bool fits = attribute && attribute->n_ints == (size_t)count;
    for (int i = 0; fits && i < count; i++)
        fits = attribute->ints[i] >= least && attribute->ints[i] <= INT32_MAX;
    for (int i = 0; i < count; i++)
        out[i] = fits ? attribute->ints[i] : least;
    if (attribute && !fits)
        rf_rule_refuse(c, "%s must hold %d numbers from %" PRId64 " to %d", name, count, least,
                       INT32_MAX);
    return fits;
}

rf_int_list rf_rule_list(rf_rule_call *c, const char *name, size_t input)
{
    if (!rf_rule_has(c, input)) {
        const RfOx__Attribute *attribute = rf_rule_attribute(c, name, RF_ATTRIBUTE_INTS);
        return attribute ? (rf_int_list){ attribute->ints, attribute->n_ints } : (rf_int_list){ 0 };
    }
    rf_tensor list = rf_rule_constant(c, input);
    if (!rf_dtype_in(list.dtype, RF_INTEGERS))
        rf_rule_refuse(c, "%s must be integers", name);
    size_t count = rf_tensor_count(&list);
    int64_t *at = rf_rule_alloc(c, (int64_t)count, sizeof *at);
    for (size_t i = 0; at && i < count; i++)
        at[i] = rf_tensor_int(&list, i);
    return (rf_int_list){ at, at ? count : 0 };
}

/* ---- Layouts ---- */

/* The transposition that moves axis 1 to the end, or back from there. */
static rf_ints channel_order(int rank, bool to_last)
{
    rf_ints order = { RF_MAX(rank, 0), { 0 } };
    for (int i = 1; i < rank; i++)
        order.at[i] = to_last ? (i + 1 < rank ? i + 1 : 1) : (i > 1 ? i - 1 : rank - 1);
    return order;
}

rf_value rf_operand_plain(rf_graph *g, rf_operand *operand)
{
    if (operand->items)
        return rf_graph_fail(g,
                             rf_error(RF_ERR_UNSUPPORTED, "only SequenceAt can take a sequence"));
    if (!operand->plain.graph)
        operand->plain = rf_transpose(g, operand->last,
                                      channel_order(rf_value_shape(operand->last).rank, false));
    return operand->plain;
}

rf_shape rf_operand_shape(const rf_operand *operand)
{
    if (!operand->was_made_last)
        return rf_value_shape(operand->plain);
    rf_shape last = rf_value_shape(operand->last), shape = last;
    rf_ints order = channel_order(last.rank, false);
    for (int i = 0; i < last.rank; i++)
        shape.dims[i] = last.dims[order.at[i]];
    return shape;
}

static rf_value as_last(rf_rule_call *c, rf_operand *operand, int rank)
{
    int own = rf_operand_shape(operand).rank;
    if (own == rank && operand->last.graph)
        return operand->last;
    rf_value x = rf_operand_plain(c->g, operand);
    if (own == 0 || rank < 3)
        return x;
    for (int i = own; i < rank; i++)
        x = rf_expand_dims(c->g, x, 0);
    x = rf_rule_transpose(c, x, channel_order(rank, true));
    if (own == rank)
        operand->last = x;
    return x;
}

void rf_rule_follow_layout(rf_rule_call *c)
{
    int rank = 0, most = 0;
    for (size_t i = 0; i < c->node->n_input; i++) {
        if (!c->in[i].operand)
            continue;
        int own = rf_operand_shape(c->in[i].operand).rank;
        most = RF_MAX(most, own < 0 ? INT_MAX : own);
        if (c->in[i].operand->was_made_last)
            rank = RF_MAX(rank, own);
    }
    c->last_rank = rank == most ? rank : 0;
}

/* ---- Inputs and outputs ---- */

bool rf_rule_has(const rf_rule_call *c, size_t input)
{
    return input < c->node->n_input && c->in[input].operand;
}

bool rf_rule_wants(const rf_rule_call *c, size_t output)
{
    return output < c->node->n_output && *c->node->output[output] &&
           rf_map_get(c->wanted, c->node->output[output]);
}

static rf_operand *take(rf_rule_call *c, size_t input)
{
    if (!rf_rule_has(c, input)) {
        rf_rule_refuse(c, "input %zu is missing", input);
        return NULL;
    }
    c->in[input].is_read = true;
    return c->in[input].operand;
}

rf_value rf_rule_input(rf_rule_call *c, size_t input)
{
    rf_operand *operand = take(c, input);
    if (!operand)
        return RF_NONE;
    return c->last_rank ? as_last(c, operand, c->last_rank) : rf_operand_plain(c->g, operand);
}

rf_value rf_rule_input_last(rf_rule_call *c, size_t input)
{
    int rank = rf_rule_input_shape(c, input).rank;
    return rf_rule_has(c, input) ? as_last(c, c->in[input].operand, rank) : RF_NONE;
}

static rf_shape with_rank(rf_rule_call *c, rf_shape shape)
{
    if (shape.rank != RF_UNKNOWN)
        return shape;
    rf_rule_refuse(c, "the number of axes must be known before the run");
    return RF_SCALAR;
}

rf_shape rf_rule_input_shape(rf_rule_call *c, size_t input)
{
    const rf_operand *operand = take(c, input);
    return with_rank(c, operand ? rf_operand_shape(operand) : RF_ANY_SHAPE);
}

rf_tensor rf_rule_constant(rf_rule_call *c, size_t input)
{
    rf_operand *operand = take(c, input);
    const rf_tensor *tensor =
        operand ? rf_graph_tensor(c->g, rf_operand_plain(c->g, operand)) : NULL;
    if (tensor && tensor->data)
        return *tensor;
    if (operand)
        rf_rule_refuse(c, "\"%s\" must follow from constants and shapes", c->node->input[input]);
    return (rf_tensor){ RF_INT64, RF_SHAPE(0), c };
}

double rf_rule_number(rf_rule_call *c, size_t input, double fallback)
{
    if (!rf_rule_has(c, input))
        return fallback;
    rf_tensor tensor = rf_rule_constant(c, input);
    if (rf_tensor_count(&tensor) == 1)
        return rf_tensor_at(&tensor, 0);
    rf_rule_refuse(c, "\"%s\" must be one number", c->node->input[input]);
    return fallback;
}

void rf_rule_set(rf_rule_call *c, size_t output, rf_value value)
{
    if (output >= c->node->n_output)
        return;
    rf_operand *out = &c->out[output];
    out->was_made_last = c->last_rank > 2 && rf_value_shape(value).rank == c->last_rank;
    *(out->was_made_last ? &out->last : &out->plain) = value;
}

rf_value rf_rule_made_last(rf_rule_call *c, rf_value value)
{
    c->last_rank = rf_rule_shape(c, value).rank;
    return value;
}

/* ---- Shapes and axes ---- */

rf_shape rf_rule_shape(rf_rule_call *c, rf_value x)
{
    return with_rank(c, rf_value_shape(x));
}

int rf_rule_axis(rf_rule_call *c, int64_t axis, int rank)
{
    int out = 0;
    rf_graph_fail(c->g, rf_axis_resolve(axis, rank, &out));
    return out;
}

int rf_rule_input_axis(rf_rule_call *c, int64_t axis)
{
    return rf_rule_axis(c, axis, rf_rule_input_shape(c, 0).rank);
}

int64_t rf_rule_length(rf_rule_call *c, rf_shape shape, int axis)
{
    if (axis >= 0 && axis < shape.rank && shape.dims[axis] > 0 && shape.dims[axis] <= INT32_MAX)
        return shape.dims[axis];
    rf_rule_refuse(c, "axis %d of %s must have a known length from 1 to %d", axis,
                   rf_shape_text(shape).text, INT32_MAX);
    return 1;
}

rf_ints rf_axis_run(int first, int end)
{
    rf_ints axes = { 0 };
    while (first < end)
        axes.at[axes.count++] = first++;
    return axes;
}

/* ---- Building ---- */

rf_value rf_rule_add(rf_rule_call *c, const char *op, const rf_value *in, size_t n_in,
                     const rf_attr *attrs)
{
    const rf_op_def *def = rf_op_def_find(op);
    return def ? rf_graph_add(c->g, def, NULL, in, n_in, attrs)
               : rf_rule_refuse(c, "it needs the op %s, which is not supported", op);
}

rf_value rf_rule_integer(rf_rule_call *c, int64_t value)
{
    return rf_constant(c->g, rf_tensor_view(RF_INT64, RF_SCALAR, &value));
}

rf_value rf_rule_cast(rf_rule_call *c, rf_value x, rf_dtype dtype)
{
    return rf_value_dtype(x) == dtype ? x : rf_cast(c->g, x, dtype);
}

rf_value rf_rule_stored(rf_rule_call *c, const RfOx__Tensor *stored)
{
    rf_tensor tensor;
    rf_status status = rf_onnx_read_tensor(c->model, stored, c->pool, &tensor);
    return status == RF_OK ? rf_constant(c->g, tensor) : rf_graph_fail(c->g, status);
}

rf_value rf_rule_transpose(rf_rule_call *c, rf_value x, rf_ints order)
{
    rf_value y = rf_transpose(c->g, x, order);
    const rf_tensor *out = rf_graph_tensor(c->g, y);
    if (!out || out->data || !rf_graph_tensor(c->g, x)->data)
        return y;
    const rf_node *node = c->g->nodes.at[y.node];
    const rf_tensor in[] = { *rf_edge_tensor(node->in[0]), *rf_edge_tensor(node->in[1]) };
    rf_tensor result = *out;
    rf_graph *owner = NULL; /* of the result, until it is copied */
    rf_status status = rf_graph_create(&owner);
    if (status == RF_OK)
        status = rf_node_evaluate(owner, node, in, &result);
    y = status == RF_OK ? rf_constant(c->g, result) : rf_graph_fail(c->g, status);
    rf_graph_destroy(owner);
    return y;
}

bool rf_rule_may_change_batch(const rf_rule_call *c, rf_shape shape)
{
    return c->purpose != RF_IMPORT_TO_RUN && rf_shape_is_known(shape);
}

rf_value rf_rule_dimension(rf_rule_call *c, rf_value x, int axis)
{
    rf_shape shape = rf_rule_shape(c, x);
    int64_t length = shape.dims[axis];
    return length == RF_UNKNOWN || rf_rule_may_change_batch(c, shape)
               ? rf_gather(c->g, rf_shape_of(c->g, x), rf_rule_integer(c, axis), 0)
               : rf_rule_integer(c, length);
}

rf_value rf_rule_places(rf_rule_call *c, rf_value x, int axis)
{
    rf_value places = RF_RULE_ADD(c, "Range", rf_rule_integer(c, 0), rf_rule_dimension(c, x, axis),
                                  rf_rule_integer(c, 1));
    return rf_rule_along(c, places, axis, rf_rule_shape(c, x).rank);
}

rf_value rf_rule_along(rf_rule_call *c, rf_value vector, int axis, int rank)
{
    for (int i = axis + 1; i < rank; i++)
        vector = rf_expand_dims(c->g, vector, -1);
    return vector;
}

rf_value rf_rule_cut(rf_rule_call *c, rf_value x, int axis, int64_t begin, int64_t end,
                     int64_t step)
{
    int64_t begins[RF_MAX_RANK] = { 0 }, ends[RF_MAX_RANK] = { 0 }, steps[RF_MAX_RANK];
    for (int i = 0; i < axis; i++)
        steps[i] = 1;
    begins[axis] = begin, ends[axis] = end, steps[axis] = step;
    const int64_t whole = (1 << axis) - 1;
    return rf_rule_add(c, "StridedSlice",
                       RF_LIST(x, rf_int_vector(c->g, begins, axis + 1),
                               rf_int_vector(c->g, ends, axis + 1),
                               rf_int_vector(c->g, steps, axis + 1)),
                       RF_ATTRS(RF_ATTR_INT("begin_mask", whole), RF_ATTR_INT("end_mask", whole)));
}

rf_value rf_rule_flatten(rf_rule_call *c, rf_value x, int axis)
{
    rf_shape shape = rf_rule_shape(c, x), matrix = RF_SHAPE(1, 1);
    for (int i = 0; i < shape.rank; i++) {
        int64_t *length = &matrix.dims[i >= axis];
        *length = rf_shape_count(RF_SHAPE(*length, shape.dims[i]));
    }
    return rf_reshape(c->g, x, matrix);
}

rf_value rf_rule_reshape_like(rf_rule_call *c, rf_value x, rf_value like)
{
    rf_value y = rf_reshape_to(c->g, x, rf_shape_of(c->g, like));
    return rf_ensure_shape(c->g, y, rf_value_shape(like));
}

rf_value rf_rule_pick(rf_rule_call *c, rf_value x, int axis, const int64_t *places, int64_t count)
{
    rf_value table = rf_constant(c->g, rf_tensor_view(RF_INT64, RF_SHAPE(count), places));
    return rf_gather(c->g, x, table, axis);
}

int64_t rf_rule_saturate(double number)
{
    return (int64_t)fmax(fmin(number, 0x1p40), -0x1p40);
}

void *rf_rule_alloc(rf_rule_call *c, int64_t count, size_t size)
{
    if (count < 0 || count > MAX_TABLE_LENGTH)
        rf_rule_refuse(c, "it needs a table of %" PRId64 " numbers; the limit is %d", count,
                       MAX_TABLE_LENGTH);
    if (rf_rule_has_failed(c))
        return NULL;
    void *memory = rf_pool_alloc(c->pool, (size_t)count, size);
    if (!memory)
        rf_graph_fail(c->g, RF_ERR_MEMORY);
    return memory;
}
