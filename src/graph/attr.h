/* A node's attributes, in GraphDef's generic form. */
#ifndef RF_GRAPH_ATTR_H
#define RF_GRAPH_ATTR_H

#include "tensor/tensor.h"

typedef struct rf_int_list {
    const int64_t *at;
    size_t count;
} rf_int_list;

/* See function.h. */
typedef struct rf_function_list {
    struct rf_graph *const *at;
    size_t count;
} rf_function_list;

typedef enum rf_attr_kind {
    RF_KIND_INT,
    RF_KIND_FLOAT,
    RF_KIND_BOOL,
    RF_KIND_TYPE,
    RF_KIND_STRING,
    RF_KIND_SHAPE,
    RF_KIND_TENSOR,
    RF_KIND_INTS,
    RF_KIND_TYPES, /* in `ints` */
    RF_KIND_FUNCTIONS,
} rf_attr_kind;

typedef struct rf_shared_constant rf_shared_constant;

/* Lists of attributes end with a NULL name. Names that start with "_rf_" are our own. */
typedef struct rf_attr {
    const char *name;
    rf_attr_kind kind;
    union {
        int64_t integer;
        float real;
        bool flag;
        rf_dtype dtype;
        const char *string;
        rf_shape shape;
        rf_tensor tensor;
        rf_int_list ints;
        rf_function_list functions;
    } as;
    rf_shared_constant *shared; /* holds the tensor's elements, if graphs share them */
} rf_attr;

/* clang-format off */
#define RF_ATTR_INT(key, v)    { .name = (key), .kind = RF_KIND_INT,    .as.integer = (v) }
#define RF_ATTR_FLOAT(key, v)  { .name = (key), .kind = RF_KIND_FLOAT,  .as.real = (v) }
#define RF_ATTR_BOOL(key, v)   { .name = (key), .kind = RF_KIND_BOOL,   .as.flag = (v) }
#define RF_ATTR_TYPE(key, v)   { .name = (key), .kind = RF_KIND_TYPE,   .as.dtype = (v) }
#define RF_ATTR_STRING(key, v) { .name = (key), .kind = RF_KIND_STRING, .as.string = (v) }
#define RF_ATTR_SHAPE(key, ...) { .name = (key), .kind = RF_KIND_SHAPE, .as.shape = __VA_ARGS__ }
#define RF_ATTR_TENSOR(key, v) { .name = (key), .kind = RF_KIND_TENSOR, .as.tensor = (v) }
#define RF_ATTR_INTS(key, at, count) \
    { .name = (key), .kind = RF_KIND_INTS, .as.ints = { (at), (count) } }
#define RF_ATTR_FUNCTIONS(key, at, count) \
    { .name = (key), .kind = RF_KIND_FUNCTIONS, .as.functions = { (at), (count) } }
#define RF_ATTRS(...) ((const rf_attr[]){ __VA_ARGS__, { 0 } })
/* clang-format on */

typedef enum rf_attr_use {
    RF_USE_DEFAULT,
    RF_USE_REQUIRED,
    RF_USE_FIXED, /* has no member: any value but the fallback, TensorFlow's default, is refused */
    RF_USE_IGNORED, /* has no member: no value changes the result */
} rf_attr_use;

/* One row of an op's table, which reads attributes into a struct once. The member has the
 * attribute's name, and the C type that `as` has for its kind. Tables end with { 0 }.
 *
 * A node from a file may have only the attributes in its op's table, its inputs' types, and N. */
typedef struct rf_attr_def {
    size_t offset;
    rf_attr_use use;
    rf_attr fallback;
} rf_attr_def;

/* clang-format off */
#define RF_DEFAULT(type, member, KIND, ...) \
    { offsetof(type, member), RF_USE_DEFAULT, RF_ATTR_##KIND(#member, __VA_ARGS__) }
#define RF_REQUIRED(type, member, KIND) \
    { offsetof(type, member), RF_USE_REQUIRED, { .name = #member, .kind = RF_KIND_##KIND } }
#define RF_FIXED(key, KIND, ...) { 0, RF_USE_FIXED, RF_ATTR_##KIND(#key, __VA_ARGS__) }
#define RF_IGNORED(key)          { 0, RF_USE_IGNORED, { .name = #key } }
/* clang-format on */

/* `attrs` may be NULL. */
size_t rf_attrs_count(const rf_attr *attrs);
const rf_attr *rf_attrs_find(const rf_attr *attrs, const char *name);

/* An int or bool attribute, or `fallback` if there is none. */
int64_t rf_attrs_int(const rf_attr *attrs, const char *name, int64_t fallback);

/* Checks `attr`, and copies it with everything it points to. */
rf_status rf_attr_copy(rf_pool *pool, const rf_attr *attr, rf_attr *out);

/* The value, for messages. A tensor gives only its dtype and shape. */
rf_short_text rf_attr_text(const rf_attr *attr);

static inline bool rf_attr_def_has_member(const rf_attr_def *def)
{
    return def->use == RF_USE_DEFAULT || def->use == RF_USE_REQUIRED;
}

/* Stores `attr` in the struct that `def` describes, or checks it against a fixed value. */
rf_status rf_attr_read(const rf_attr *attr, const rf_attr_def *def, void *parsed);

#endif
