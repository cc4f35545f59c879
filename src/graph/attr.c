#include "graph/attr.h"

#include <inttypes.h>
#include <string.h>

static const struct {
    const char *name;
    size_t size;
} kinds[] = {
    [RF_KIND_INT] = { "an int", sizeof(int64_t) },
    [RF_KIND_FLOAT] = { "a float", sizeof(float) },
    [RF_KIND_BOOL] = { "a bool", sizeof(bool) },
    [RF_KIND_TYPE] = { "a type", sizeof(rf_dtype) },
    [RF_KIND_STRING] = { "a string", sizeof(const char *) },
    [RF_KIND_SHAPE] = { "a shape", sizeof(rf_shape) },
    [RF_KIND_TENSOR] = { "a tensor", sizeof(rf_tensor) },
    [RF_KIND_INTS] = { "a list of ints", sizeof(rf_int_list) },
    [RF_KIND_TYPES] = { "a list of types", sizeof(rf_int_list) },
    [RF_KIND_FUNCTIONS] = { "a list of functions", sizeof(rf_function_list) },
};

size_t rf_attrs_count(const rf_attr *attrs)
{
    size_t count = 0;
    while (attrs && attrs[count].name)
        count++;
    return count;
}

const rf_attr *rf_attrs_find(const rf_attr *attrs, const char *name)
{
    for (; attrs && attrs->name; attrs++)
        if (strcmp(attrs->name, name) == 0)
            return attrs;
    return NULL;
}

int64_t rf_attrs_int(const rf_attr *attrs, const char *name, int64_t fallback)
{
    const rf_attr *attr = rf_attrs_find(attrs, name);
    if (attr && attr->kind == RF_KIND_BOOL)
        return attr->as.flag;
    return attr && attr->kind == RF_KIND_INT ? attr->as.integer : fallback;
}

rf_status rf_attr_copy(rf_pool *pool, const rf_attr *attr, rf_attr *out)
{
    *out = *attr;
    out->name = rf_pool_copy(pool, attr->name, strlen(attr->name) + 1, 1);
    if (!out->name)
        return RF_ERR_MEMORY;

    switch (attr->kind) {
    case RF_KIND_TYPE:
        if (!rf_dtype_in(attr->as.dtype, RF_ANY_DTYPE))
            return rf_error(RF_ERR_TYPE, "%s: %d is not a dtype", attr->name, (int)attr->as.dtype);
        return RF_OK;
    case RF_KIND_SHAPE:
        return rf_shape_check(attr->as.shape);
    case RF_KIND_STRING:
        if (!attr->as.string)
            return rf_error(RF_ERR_ARGUMENT, "%s is NULL", attr->name);
        out->as.string = rf_pool_copy(pool, attr->as.string, strlen(attr->as.string) + 1, 1);
        return out->as.string ? RF_OK : RF_ERR_MEMORY;
    case RF_KIND_TENSOR:
        RF_TRY(rf_tensor_check(&attr->as.tensor));
        return rf_tensor_copy(pool, &attr->as.tensor, &out->as.tensor);
    case RF_KIND_INTS:
    case RF_KIND_TYPES:
        out->as.ints.at =
            rf_pool_copy(pool, attr->as.ints.at, attr->as.ints.count, sizeof(int64_t));
        return out->as.ints.at ? RF_OK : RF_ERR_MEMORY;
    case RF_KIND_FUNCTIONS:
        out->as.functions.at = rf_pool_copy(pool, attr->as.functions.at, attr->as.functions.count,
                                            sizeof(struct rf_graph *));
        return out->as.functions.at ? RF_OK : RF_ERR_MEMORY;
    default:
        return RF_OK;
    }
}

static rf_short_text list_text(rf_int_list list)
{
    rf_short_text out = { "[" };
    size_t used = 1, i = 0;
    for (; i < list.count && used < sizeof out.text - 32; i++)
        used += (size_t)sprintf(out.text + used, "%s%" PRId64, i ? "," : "", list.at[i]);
    sprintf(out.text + used, "%s]", i < list.count ? ",..." : "");
    return out;
}

rf_short_text rf_attr_text(const rf_attr *attr)
{
    rf_short_text out = { "" };
    switch (attr->kind) {
    case RF_KIND_INT:
        snprintf(out.text, sizeof out.text, "%" PRId64, attr->as.integer);
        break;
    case RF_KIND_FLOAT:
        snprintf(out.text, sizeof out.text, "%.9g", attr->as.real);
        break;
    case RF_KIND_BOOL:
        snprintf(out.text, sizeof out.text, "%s", attr->as.flag ? "true" : "false");
        break;
    case RF_KIND_TYPE:
        snprintf(out.text, sizeof out.text, "%s", rf_dtype_name(attr->as.dtype));
        break;
    case RF_KIND_STRING:
        snprintf(out.text, sizeof out.text, "\"%.180s\"", attr->as.string);
        break;
    case RF_KIND_SHAPE:
        return rf_shape_text(attr->as.shape);
    case RF_KIND_TENSOR:
        snprintf(out.text, sizeof out.text, "%s %.170s", rf_dtype_name(attr->as.tensor.dtype),
                 rf_shape_text(attr->as.tensor.shape).text);
        break;
    case RF_KIND_INTS:
    case RF_KIND_TYPES:
        return list_text(attr->as.ints);
    case RF_KIND_FUNCTIONS:
        snprintf(out.text, sizeof out.text, "%zu functions", attr->as.functions.count);
        break;
    }
    return out;
}

rf_status rf_attr_read(const rf_attr *attr, const rf_attr_def *def, void *parsed)
{
    if (def->use == RF_USE_IGNORED)
        return RF_OK;
    if (attr->kind != def->fallback.kind)
        return rf_error(RF_ERR_ARGUMENT, "attribute %s is %s, expected %s", attr->name,
                        kinds[attr->kind].name, kinds[def->fallback.kind].name);
    if (def->use != RF_USE_FIXED) {
        memcpy((char *)parsed + def->offset, &attr->as, kinds[attr->kind].size);
        return RF_OK;
    }
    rf_short_text given = rf_attr_text(attr), fixed = rf_attr_text(&def->fallback);
    if (strcmp(given.text, fixed.text) != 0)
        return rf_error(RF_ERR_UNSUPPORTED, "attribute %s is %s, but only %s is implemented",
                        attr->name, given.text, fixed.text);
    return RF_OK;
}
