#include "ops/flow/lists.h"

#include <string.h>

#include "kernels/cpu/dtypes.h"
#include "ops/basic.h"
#include "ops/shape.h"

enum {
    LIST,
    INDICES,
    ROWS
};

rf_shape rf_list_blank_shape(int64_t length)
{
    return (rf_shape){ .rank = RF_MAX_RANK, .dims = { length } };
}

bool rf_list_is_blank(rf_shape shape)
{
    return shape.rank == RF_MAX_RANK && rf_shape_equal(shape, rf_list_blank_shape(shape.dims[0]));
}

/* ---- New lists ---- */

typedef struct {
    rf_dtype dtype;
} new_attrs;

static const rf_attr_def new_attr_defs[] = { RF_REQUIRED(new_attrs, dtype, TYPE), { 0 } };

static rf_status infer_new_list(const rf_infer_args *args)
{
    const rf_tensor *item = &args->in[1];
    int64_t length = args->in[0].data ? rf_tensor_int(&args->in[0], 0) : RF_UNKNOWN;
    if (args->in[0].data && length < 0)
        return rf_error(RF_ERR_SHAPE, "a list cannot have a negative length");
    args->out[0] = (rf_tensor){ ((const new_attrs *)args->attrs)->dtype, RF_ANY_SHAPE, NULL };
    if (!item->data)
        return RF_OK;
    rf_shape shape = RF_ANY_SHAPE;
    if (item->shape.rank != 0)
        RF_TRY(rf_shape_read(item, "element_shape", &shape));
    RF_TRY(rf_shape_check(shape));
    args->out[0].shape = rf_list_blank_shape(length);
    return rf_shape_is_known(shape)
               ? rf_shape_splice(shape, 0, 0, RF_SHAPE(length), &args->out[0].shape)
               : RF_OK;
}

static rf_status compute_zeros(const rf_kernel_args *args)
{
    memset(args->out[0].data, 0, rf_tensor_bytes(&args->out[0]));
    return RF_OK;
}

const rf_op_def rf_op_new_list = {
    .name = "RfNewList",
    .inputs = { { "length", NULL, RF_INDICES, RF_INPUT_CONST | RF_INPUT_SCALAR },
                { "element_shape", NULL, RF_INDICES, RF_INPUT_CONST } },
    .n_outputs = 1,
    .attrs = new_attr_defs,
    .attrs_size = sizeof(new_attrs),
    .infer = infer_new_list,
    .compute = compute_zeros,
};
RF_REGISTER_OP(rf_op_new_list)

static rf_status infer_new_stack(const rf_infer_args *args)
{
    int64_t least = RF_UNKNOWN;
    for (size_t i = 0; i < args->n_in; i++) {
        int64_t bound = args->in[i].data ? RF_MAX(rf_tensor_int(&args->in[i], 0), 0) : RF_UNKNOWN;
        if (bound != RF_UNKNOWN && (least == RF_UNKNOWN || bound < least))
            least = bound;
    }
    args->out[0] =
        (rf_tensor){ ((const new_attrs *)args->attrs)->dtype, rf_list_blank_shape(least), NULL };
    return RF_OK;
}

/* STATEFUL keeps it from becoming a constant while a plan might still know a lesser bound. */
const rf_op_def rf_op_new_stack = {
    .name = "RfNewStack",
    .inputs = { { "bounds", NULL, RF_ONLY(RF_INT64), RF_INPUT_LIST | RF_INPUT_SCALAR } },
    .n_outputs = 1,
    .attrs = new_attr_defs,
    .attrs_size = sizeof(new_attrs),
    .flags = RF_OP_STATEFUL,
    .infer = infer_new_stack,
    .compute = compute_zeros,
};
RF_REGISTER_OP(rf_op_new_stack)

/* ---- Reading ---- */

static rf_status check_readable(rf_shape list)
{
    if (rf_list_is_blank(list))
        return rf_error(RF_ERR_UNSUPPORTED,
                        "the list is read before anything is put in it, so give its element_shape");
    return list.rank == 0 ? rf_error(RF_ERR_SHAPE, "a scalar cannot be a list") : RF_OK;
}

static rf_status infer_list_tensor(const rf_infer_args *args)
{
    args->out[0] = args->in[LIST];
    return check_readable(args->in[LIST].shape);
}

const rf_op_def rf_op_list_tensor = {
    .name = "RfListTensor",
    .inputs = { { "list", "T", RF_ANY_DTYPE, 0 } },
    .n_outputs = 1,
    .flags = RF_OP_VIEW,
    .infer = infer_list_tensor,
    .gradient = rf_gradient_pass_through,
};
RF_REGISTER_OP(rf_op_list_tensor)

static rf_status check_indices(rf_shape indices)
{
    if (indices.rank <= 1)
        return RF_OK;
    return rf_error(RF_ERR_SHAPE, "indices has shape %s, expected a scalar or a vector",
                    rf_shape_text(indices).text);
}

static rf_status infer_get(const rf_infer_args *args)
{
    rf_shape list = args->in[LIST].shape, indices = args->in[INDICES].shape;
    RF_TRY(check_readable(list));
    RF_TRY(check_indices(indices));
    args->out[0] = (rf_tensor){ args->in[LIST].dtype, RF_ANY_SHAPE, NULL };
    return list.rank < 0 || indices.rank < 0
               ? RF_OK
               : rf_shape_splice(list, 0, 1, indices, &args->out[0].shape);
}

static rf_status compute_get(const rf_kernel_args *args)
{
    const rf_tensor *list = &args->in[LIST], *indices = &args->in[INDICES];
    RF_TRY(rf_indices_check(indices, list->shape.dims[0], "index"));
    for (size_t i = 0, count = rf_tensor_count(indices); i < count; i++) {
        size_t bytes = rf_tensor_row_bytes(list);
        memcpy((char *)args->out[0].data + i * bytes,
               (char *)list->data + (size_t)rf_tensor_int(indices, i) * bytes, bytes);
    }
    return RF_OK;
}

static void get_gradient(rf_graph *g, const rf_grad_args *args)
{
    rf_value zeros = rf_zeros_like(g, args->in[LIST]);
    args->dx[LIST] = rf_graph_add(g, &rf_op_add_rows, NULL,
                                  RF_LIST(zeros, args->in[INDICES], args->dy[0]), NULL);
}

const rf_op_def rf_op_get_rows = {
    .name = "RfGetRows",
    .inputs = { { "list", "T", RF_ANY_DTYPE, 0 }, { "indices", NULL, RF_INDICES, 0 } },
    .n_outputs = 1,
    .infer = infer_get,
    .compute = compute_get,
    .gradient = get_gradient,
};
RF_REGISTER_OP(rf_op_get_rows)

/* ---- Writing ---- */

static rf_status infer_write(const rf_infer_args *args)
{
    rf_shape list = args->in[LIST].shape, indices = args->in[INDICES].shape;
    rf_shape rows = args->in[ROWS].shape, item = RF_ANY_SHAPE, filled = RF_ANY_SHAPE;
    RF_TRY(check_indices(indices));
    if (rows.rank >= 0 && indices.rank >= 0) {
        RF_TRY(rf_shape_strip(rows, indices, &item));
        RF_TRY(rf_shape_splice(item, 0, 0, RF_SHAPE(list.rank > 0 ? list.dims[0] : RF_UNKNOWN),
                               &filled));
    }
    args->out[0] = (rf_tensor){ args->in[LIST].dtype, filled, NULL };
    if (rf_list_is_blank(list) || rf_shape_merge(list, filled, &args->out[0].shape))
        return RF_OK;
    return rf_error(RF_ERR_UNSUPPORTED,
                    "an item of shape %s does not fit a list of shape %s; all must have one shape",
                    rf_shape_text(item).text, rf_shape_text(list).text);
}

static rf_status start_from_list(const rf_kernel_args *args)
{
    const rf_tensor *list = &args->in[LIST], *out = &args->out[0];
    RF_TRY(rf_indices_check(&args->in[INDICES], out->shape.dims[0], "index"));
    if (rf_list_is_blank(list->shape))
        return compute_zeros(args);
    if (out->data != list->data)
        memcpy(out->data, list->data, rf_tensor_bytes(out));
    return RF_OK;
}

static size_t set_scratch_bytes(const rf_kernel_args *args)
{
    return args->in[INDICES].shape.rank ? (size_t)args->out[0].shape.dims[0] : 0;
}

/* The gradient would reach both of two rows with one index. */
static rf_status check_distinct(const rf_kernel_args *args)
{
    const rf_tensor *indices = &args->in[INDICES];
    bool *is_set = memset(args->scratch, 0, set_scratch_bytes(args));
    for (size_t i = 0; indices->shape.rank && i < rf_tensor_count(indices); i++) {
        int64_t index = rf_tensor_int(indices, i);
        if (is_set[index])
            return rf_error(RF_ERR_ARGUMENT, "index %lld is given twice", (long long)index);
        is_set[index] = true;
    }
    return RF_OK;
}

static rf_status compute_set(const rf_kernel_args *args)
{
    const rf_tensor *indices = &args->in[INDICES], *out = &args->out[0];
    RF_TRY(start_from_list(args));
    RF_TRY(check_distinct(args));
    for (size_t i = 0, count = rf_tensor_count(indices); i < count; i++) {
        size_t bytes = rf_tensor_row_bytes(out);
        memcpy((char *)out->data + (size_t)rf_tensor_int(indices, i) * bytes,
               (char *)args->in[ROWS].data + i * bytes, bytes);
    }
    return RF_OK;
}

static rf_status compute_add(const rf_kernel_args *args)
{
    const rf_tensor *indices = &args->in[INDICES], *out = &args->out[0];
    RF_TRY(start_from_list(args));
    for (size_t i = 0, count = rf_tensor_count(indices); i < count; i++) {
        size_t width = rf_shape_product(out->shape, 1, out->shape.rank);
        size_t to = (size_t)rf_tensor_int(indices, i) * width, from = i * width;
        RF_FOR_FLOATS(
            out->dtype, for (size_t j = 0; j < width; j++) {
                ((element *)out->data)[to + j] += ((const element *)args->in[ROWS].data)[from + j];
            });
    }
    return RF_OK;
}

/* The rows are read first, so that a loop can then clear them in place. */
static void write_gradient(rf_graph *g, const rf_grad_args *args)
{
    rf_value dy = args->dy[0], indices = args->in[INDICES];
    args->dx[ROWS] = rf_graph_add(g, &rf_op_get_rows, NULL, RF_LIST(dy, indices), NULL);
    if (args->def == &rf_op_set_rows && args->wanted[LIST])
        dy = rf_graph_add(g, args->def, NULL,
                          RF_LIST(dy, indices, rf_zeros_like(g, args->dx[ROWS])), NULL);
    args->dx[LIST] = dy;
}

const rf_op_def rf_op_set_rows = {
    .name = "RfSetRows",
    .inputs = { { "list", "T", RF_ANY_DTYPE, 0 },
                { "indices", NULL, RF_INDICES, 0 },
                { "rows", "T", RF_ANY_DTYPE, 0 } },
    .n_outputs = 1,
    .flags = RF_OP_IN_PLACE,
    .infer = infer_write,
    .scratch_bytes = set_scratch_bytes,
    .compute = compute_set,
    .gradient = write_gradient,
};
RF_REGISTER_OP(rf_op_set_rows)

const rf_op_def rf_op_add_rows = {
    .name = "RfAddRows",
    .inputs = { { "list", "T", RF_FLOATS, 0 },
                { "indices", NULL, RF_INDICES, 0 },
                { "rows", "T", RF_FLOATS, 0 } },
    .n_outputs = 1,
    .flags = RF_OP_IN_PLACE,
    .infer = infer_write,
    .compute = compute_add,
    .gradient = write_gradient,
};
RF_REGISTER_OP(rf_op_add_rows)
