/* Building a node of any registered op, by its name. */
#include "base/spelling.h"
#include "graph/graph.h"
#include "rankflow/custom_op.h"

rf_attribute rf_attribute_int(const char *name, int64_t value)
{
    return (rf_attribute){ name, RF_KIND_INT, .integer = value };
}

rf_attribute rf_attribute_float(const char *name, float value)
{
    return (rf_attribute){ name, RF_KIND_FLOAT, .real = value };
}

rf_attribute rf_attribute_bool(const char *name, bool value)
{
    return (rf_attribute){ name, RF_KIND_BOOL, .integer = value };
}

rf_attribute rf_attribute_dtype(const char *name, rf_dtype value)
{
    return (rf_attribute){ name, RF_KIND_TYPE, .tensor.dtype = value };
}

rf_attribute rf_attribute_string(const char *name, const char *value)
{
    return (rf_attribute){ name, RF_KIND_STRING, .tensor.data = (void *)value };
}

rf_attribute rf_attribute_shape(const char *name, rf_shape value)
{
    return (rf_attribute){ name, RF_KIND_SHAPE, .tensor.shape = value };
}

rf_attribute rf_attribute_tensor(const char *name, rf_tensor value)
{
    return (rf_attribute){ name, RF_KIND_TENSOR, .tensor = value };
}

rf_attribute rf_attribute_ints(const char *name, const int64_t *values, size_t count)
{
    return (rf_attribute){ name, RF_KIND_INTS, (int64_t)count, .tensor.data = (void *)values };
}

static rf_status read_value(const rf_attribute *given, rf_attr *out)
{
    const char *name = given->name;
    const rf_tensor *tensor = &given->tensor;
    switch (given->kind) {
    case RF_KIND_INT:
        *out = (rf_attr)RF_ATTR_INT(name, given->integer);
        return RF_OK;
    case RF_KIND_FLOAT:
        *out = (rf_attr)RF_ATTR_FLOAT(name, given->real);
        return RF_OK;
    case RF_KIND_BOOL:
        *out = (rf_attr)RF_ATTR_BOOL(name, given->integer);
        return RF_OK;
    case RF_KIND_TYPE:
        *out = (rf_attr)RF_ATTR_TYPE(name, tensor->dtype);
        return RF_OK;
    case RF_KIND_STRING:
        *out = (rf_attr)RF_ATTR_STRING(name, tensor->data);
        return RF_OK;
    case RF_KIND_SHAPE:
        *out = (rf_attr)RF_ATTR_SHAPE(name, tensor->shape);
        return RF_OK;
    case RF_KIND_TENSOR:
        *out = (rf_attr)RF_ATTR_TENSOR(name, *tensor);
        return RF_OK;
    case RF_KIND_INTS:
        *out = (rf_attr)RF_ATTR_INTS(name, tensor->data, (size_t)given->integer);
        return tensor->data || !given->integer ? RF_OK
                                               : rf_error(RF_ERR_ARGUMENT, "%s is NULL", name);
    default:
        return rf_error(RF_ERR_ARGUMENT, "%s was not made by an rf_attribute_ function", name);
    }
}

static rf_status refuse_unknown(const rf_op_def *def, const char *name)
{
    rf_nearest nearest = { .word = name };
    for (const rf_attr_def *row = def->attrs; row && row->fallback.name; row++)
        rf_nearest_offer(&nearest, row->fallback.name);
    if (nearest.best && rf_nearest_is_close(&nearest))
        return rf_error(RF_ERR_ARGUMENT, "it has no attribute \"%s\"; did you mean \"%s\"?", name,
                        nearest.best);
    return rf_error(RF_ERR_ARGUMENT, "it has no attribute \"%s\"", name);
}

/* `out` is zeroed, with room for the list's end. */
static rf_status read_attributes(const rf_op_def *def, const rf_attribute *given, size_t count,
                                 rf_attr *out)
{
    if (def->flags & RF_OP_PLAN_ONLY)
        return rf_error(RF_ERR_UNSUPPORTED, "only the compiler may add this op");
    for (size_t i = 0; i < count; i++) {
        if (!given || !given[i].name)
            return rf_error(RF_ERR_ARGUMENT, "attribute %zu has no name", i);
        if (!rf_op_def_knows_attr(def, given[i].name))
            return refuse_unknown(def, given[i].name);
        if (rf_attrs_find(out, given[i].name))
            return rf_error(RF_ERR_ARGUMENT, "attribute %s is given twice", given[i].name);
        RF_TRY(read_value(&given[i], &out[i]));
    }
    return RF_OK;
}

rf_value rf_apply_op_with(rf_graph *g, const char *name, const rf_value *inputs, size_t count,
                          const rf_attribute *attributes, size_t n_attributes)
{
    const rf_op_def *def = name ? rf_op_def_find(name) : NULL;
    if (!def)
        return rf_graph_fail(
            g, rf_error(RF_ERR_NOT_FOUND, "no op \"%s\" is registered", name ? name : "(NULL)"));
    rf_attr *attrs = rf_alloc(n_attributes + 1, sizeof *attrs);
    if (!attrs)
        return rf_graph_fail(g, RF_ERR_MEMORY);
    rf_status status = read_attributes(def, attributes, n_attributes, attrs);
    rf_value value = status == RF_OK ? rf_graph_add(g, def, NULL, inputs, count, attrs)
                                     : rf_graph_fail(g, rf_error_wrap(status, "%s", name));
    free(attrs);
    return value;
}

rf_value rf_apply_op(rf_graph *g, const char *name, const rf_value *inputs, size_t count)
{
    return rf_apply_op_with(g, name, inputs, count, NULL, 0);
}
