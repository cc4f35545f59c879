/* DenseToDenseSetOperation, with which tf.losses and tf.metrics check the shape of their weights.
 * It is for such short lists, so the shape rule searches too, and neither has a table. */
#include <string.h>

#include "ops/shape.h"

typedef struct {
    const char *set_operation;
} set_attrs;

static const rf_attr_def attr_defs[] = {
    RF_REQUIRED(set_attrs, set_operation, STRING),
    RF_IGNORED(validate_indices), /* dense inputs have none */
    { 0 },
};

/* Which values an operation keeps, by whether the first set has them and whether the second does.
 */
typedef struct {
    const char *name;
    bool keeps[2][2];
} operation;

static const operation *find_operation(const set_attrs *attrs)
{
    static const operation operations[] = {
        { "a-b", { { false, false }, { true, false } } },
        { "b-a", { { false, true }, { false, false } } },
        { "intersection", { { false, false }, { false, true } } },
        { "union", { { false, true }, { true, true } } },
    };
    for (size_t i = 0; i < RF_LENGTH(operations); i++)
        if (strcmp(attrs->set_operation, operations[i].name) == 0)
            return &operations[i];
    return NULL;
}

/* Goes up through the values of one pair of sets, which lie along the inputs' last axes. */
typedef struct {
    const operation *operation;
    const rf_tensor *in;
    size_t group;
    bool has_begun;
    int64_t value;
    const char *element; /* that holds the value */
} cursor;

static bool advance(cursor *c)
{
    bool has[2];
    do {
        int64_t last = c->value;
        has[0] = has[1] = false;
        for (size_t side = 0; side < 2; side++) {
            const rf_tensor *set = &c->in[side];
            size_t length = (size_t)set->shape.dims[set->shape.rank - 1];
            for (size_t i = c->group * length; i < (c->group + 1) * length; i++) {
                int64_t value = rf_tensor_int(set, i);
                if ((c->has_begun && value <= last) || ((has[0] || has[1]) && value > c->value))
                    continue;
                has[0] &= value == c->value;
                has[side] = true;
                c->value = value;
                c->element = (const char *)set->data + i * rf_dtype_size(set->dtype);
            }
        }
        c->has_begun = true;
    } while ((has[0] || has[1]) && !c->operation->keeps[has[0]][has[1]]);
    return has[0] || has[1];
}

static rf_shape groups_of(rf_shape shape)
{
    shape.rank -= shape.rank > 0;
    return shape;
}

/* With no elements there may be any number of groups, and none has a result. */
static size_t count_groups(const rf_tensor *in)
{
    bool is_empty = !rf_tensor_count(&in[0]) && !rf_tensor_count(&in[1]);
    return is_empty ? 0 : (size_t)rf_shape_count(groups_of(in[0].shape));
}

static rf_status infer(const rf_infer_args *args)
{
    const set_attrs *attrs = args->attrs;
    const rf_tensor *in = args->in;
    const operation *chosen = find_operation(attrs);
    if (!chosen)
        return rf_error(RF_ERR_UNSUPPORTED, "set_operation \"%s\" is not implemented",
                        attrs->set_operation);
    rf_shape groups;
    if (!rf_shape_merge(groups_of(in[0].shape), groups_of(in[1].shape), &groups) || !groups.rank)
        return rf_error(RF_ERR_SHAPE,
                        "the sets have shapes %s and %s; expected two axes or more, and only the "
                        "last may differ",
                        rf_shape_text(in[0].shape).text, rf_shape_text(in[1].shape).text);

    int64_t count = in[0].data && in[1].data ? 0 : RF_UNKNOWN;
    for (size_t group = 0; count != RF_UNKNOWN && group < count_groups(in); group++)
        for (cursor c = { chosen, in, .group = group }; advance(&c);)
            count++;
    int64_t rank = groups.rank == RF_UNKNOWN ? RF_UNKNOWN : groups.rank + 1;
    args->out[0] = (rf_tensor){ RF_INT64, RF_SHAPE(count, rank), NULL };
    args->out[1] = (rf_tensor){ in[0].dtype, RF_SHAPE(count), NULL };
    args->out[2] = (rf_tensor){ RF_INT64, RF_SHAPE(rank), NULL };
    return RF_OK;
}

/* The result is sparse: each value's index, the values, and the dense shape. */
static rf_status compute(const rf_kernel_args *args)
{
    rf_shape groups = groups_of(args->in[0].shape);
    size_t size = rf_dtype_size(args->in[0].dtype);
    int64_t *index = args->out[0].data, *shape = args->out[2].data, longest = 0;
    char *value = args->out[1].data;
    for (size_t group = 0; group < count_groups(args->in); group++) {
        cursor c = { find_operation(args->attrs), args->in, .group = group };
        for (int64_t place = 0; advance(&c); index += groups.rank + 1, value += size) {
            int64_t rest = (int64_t)group;
            for (int axis = groups.rank; axis-- > 0; rest /= groups.dims[axis])
                index[axis] = rest % groups.dims[axis];
            index[groups.rank] = place++;
            memcpy(value, c.element, size);
            longest = RF_MAX(longest, place);
        }
    }
    memcpy(shape, groups.dims, (size_t)groups.rank * sizeof *shape);
    shape[groups.rank] = longest;
    return RF_OK;
}

static const rf_op_def op_set_operation = {
    .name = "DenseToDenseSetOperation",
    .inputs = { { "set1", "T", RF_INTEGERS, RF_INPUT_CONST },
                { "set2", "T", RF_INTEGERS, RF_INPUT_CONST } },
    .n_outputs = 3,
    .attrs = attr_defs,
    .attrs_size = sizeof(set_attrs),
    .infer = infer,
    .compute = compute,
};
RF_REGISTER_OP(op_set_operation)
