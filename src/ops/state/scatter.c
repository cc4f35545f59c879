/* ScatterUpdate, ScatterAdd and their kin: each combines `updates` [n, ...], or a scalar, with the
 * rows `indices` [n] of a variable, in the order of the indices. */
#include <string.h>

#include "kernels/cpu/dtypes.h"
#include "kernels/cpu/elementwise/loops.h"
#include "ops/shape.h"
#include "ops/state/variable.h"
#include "table/table.h"

enum {
    REF,
    INDICES,
    UPDATES
};

static rf_status infer(const rf_infer_args *args)
{
    rf_shape table = args->in[REF].shape, updates = args->in[UPDATES].shape, indices, expected;
    if (table.rank == 0)
        return rf_error(RF_ERR_SHAPE, "ref is a scalar, so it has no rows to update");
    if (!rf_shape_merge(args->in[INDICES].shape, rf_shape_of_rank(1), &indices))
        return rf_error(RF_ERR_SHAPE, "indices has shape %s, expected a vector",
                        rf_shape_text(args->in[INDICES].shape).text);
    RF_TRY(rf_shape_splice(table, 0, 1, indices, &expected));
    if (updates.rank != 0 && !rf_shape_merge(updates, expected, NULL))
        return rf_error(RF_ERR_SHAPE, "updates has shape %s, expected %s or a scalar",
                        rf_shape_text(updates).text, rf_shape_text(expected).text);
    return rf_infer_like_input(args);
}

static size_t scratch_bytes(const rf_kernel_args *args)
{
    return rf_tensor_row_bytes(&args->in[REF]);
}

/* A table's rows go by way of the scratch, since it may store them in another form. */
static rf_status scatter(const rf_kernel_args *args, rf_loop *loop)
{
    const rf_tensor *variable = &args->in[REF], *indices = &args->in[INDICES];
    const rf_tensor *updates = &args->in[UPDATES];
    rf_table *table = rf_kernel_table(args, REF);
    if (table && table->form.is_keyed)
        return rf_error(RF_ERR_UNSUPPORTED, "only an optimizer can write to a key table");
    RF_TRY(rf_indices_check(indices, variable->shape.dims[0], "index"));
    size_t bytes = rf_tensor_row_bytes(variable), size = rf_dtype_size(variable->dtype);
    bool is_scalar = updates->shape.rank == 0;
    size_t run = is_scalar ? size : bytes;
    for (size_t i = 0, count = rf_tensor_count(indices); i < count; i++) {
        int64_t index = rf_tensor_int(indices, i);
        char *row = table ? args->scratch : (char *)variable->data + (size_t)index * bytes;
        const char *update = (const char *)updates->data + (is_scalar ? 0 : i * bytes);
        if (table)
            rf_table_get(table, index, row);
        for (char *at = row; at < row + bytes; at += run)
            loop(&(rf_loop_args){ variable->dtype, run / size, { at, update }, at });
        if (table)
            rf_table_set(table, index, row);
    }
    return RF_OK;
}

static rf_status compute(const rf_kernel_args *args)
{
    return scatter(args, *(rf_loop *const *)args->def->context);
}

static void replace(const rf_loop_args *args)
{
    memmove(args->out, args->in[1], args->count * rf_dtype_size(args->dtype));
}

/* Rounds toward zero. A divisor of -1 is set apart, since dividing INT64_MIN by it traps. */
static void divide_integers(const rf_loop_args *args)
{
    RF_FOR_INTEGERS(args->dtype, {
        element *x = args->out;
        const element *y = args->in[1];
        for (size_t i = 0; i < args->count; i++)
            x[i] = (element)((int64_t)y[i] == -1 ? 0 - (uint64_t)x[i] : (uint64_t)(x[i] / y[i]));
    });
}

static rf_status compute_divide(const rf_kernel_args *args)
{
    const rf_tensor *divisors = &args->in[UPDATES];
    if (!rf_dtype_in(divisors->dtype, RF_INTEGERS))
        return scatter(args, rf_loop_divide);
    for (size_t i = 0, count = rf_tensor_count(divisors); i < count; i++)
        if (rf_tensor_int(divisors, i) == 0)
            return rf_error(RF_ERR_NUMERIC, "integer division by zero");
    return scatter(args, divide_integers);
}

#define SCATTER_OP(suffix, op_name, dtypes, kernel, loop)                \
    static rf_loop *const loop_##suffix = (loop);                        \
    static const rf_op_def op_scatter_##suffix = {                       \
        .name = (op_name),                                               \
        .symbol = "scatter_" #suffix,                                    \
        .inputs = { { "ref", "T", (dtypes), RF_INPUT_REF },              \
                    { "indices", "Tindices", RF_INDICES, RF_INPUT_IDS }, \
                    { "updates", "T", (dtypes), 0 } },                   \
        .n_outputs = 1,                                                  \
        .attrs = rf_write_attr_defs,                                     \
        .flags = RF_OP_TABLES,                                           \
        .scratch_bytes = scratch_bytes,                                  \
        .context = &loop_##suffix,                                       \
        .infer = infer,                                                  \
        .compute = (kernel),                                             \
    };                                                                   \
    RF_REGISTER_OP(op_scatter_##suffix)

SCATTER_OP(update, "ScatterUpdate", RF_ANY_DTYPE, compute, replace)
SCATTER_OP(add, "ScatterAdd", RF_NUMBERS, compute, rf_loop_add)
SCATTER_OP(sub, "ScatterSub", RF_NUMBERS, compute, rf_loop_subtract)
SCATTER_OP(mul, "ScatterMul", RF_NUMBERS, compute, rf_loop_multiply)
SCATTER_OP(div, "ScatterDiv", RF_NUMBERS, compute_divide, NULL)
SCATTER_OP(min, "ScatterMin", RF_REALS, compute, rf_loop_minimum)
SCATTER_OP(max, "ScatterMax", RF_REALS, compute, rf_loop_maximum)
