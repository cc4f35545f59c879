/* RfWhile: runs a body while a condition holds. */
#include "ops/flow/flow.h"
#include "ops/flow/lists.h"

static size_t count_carried(const void *attrs, size_t n_in)
{
    rf_function_list functions = ((const rf_call_attrs *)attrs)->functions;
    return RF_MIN(rf_function_n_results(functions.at[functions.count - 1]), n_in);
}

void rf_while_arguments(const rf_tensor *in, size_t n_in, const rf_tensor *out, size_t n_out,
                        rf_tensor *arguments)
{
    for (size_t i = 0; i < n_in; i++)
        arguments[i] = i < n_out ? (rf_tensor){ out[i].dtype, out[i].shape, NULL } : in[i];
}

/* A carried value has one shape throughout, so it has all that is known at the start or after an
 * iteration. A list takes the shape of what the body first puts in it. */
static rf_status refine(const rf_graph *body, size_t i, const rf_tensor *next, rf_tensor *carried,
                        bool *is_refined)
{
    const char *name = body->nodes.at[i]->name;
    rf_shape merged = next->shape;
    if (next->dtype != carried->dtype)
        return rf_error(RF_ERR_TYPE, "\"%s\" is %s, but the loop's body makes it %s", name,
                        rf_dtype_name(carried->dtype), rf_dtype_name(next->dtype));
    if (!rf_list_is_blank(carried->shape) && !rf_shape_merge(carried->shape, next->shape, &merged))
        return rf_error(
            RF_ERR_UNSUPPORTED,
            "\"%s\" has shape %s, but the loop's body makes it %s; a loop's values must "
            "keep their shapes",
            name, rf_shape_text(carried->shape).text, rf_shape_text(next->shape).text);
    *is_refined |= !rf_shape_equal(merged, carried->shape);
    carried->shape = merged;
    return RF_OK;
}

static rf_status infer_carried(const rf_infer_args *args, rf_function_list functions,
                               rf_tensor *arguments)
{
    const rf_graph *body = functions.at[RF_WHILE_BODY];
    rf_tensor *next = arguments + args->n_in, holds;
    for (size_t i = 0; i < args->n_out; i++)
        args->out[i] = args->in[i];
    bool is_refined = true;
    for (size_t round = 0; is_refined && round <= args->n_out + 1; round++) {
        is_refined = false;
        rf_while_arguments(args->in, args->n_in, args->out, args->n_out, arguments);
        RF_TRY(rf_function_infer(body, arguments, args->n_in, next, args->n_out));
        for (size_t i = 0; i < args->n_out; i++)
            RF_TRY(refine(body, i, &next[i], &args->out[i], &is_refined));
    }
    RF_TRY(rf_function_infer(functions.at[RF_WHILE_CONDITION], arguments, args->n_in, &holds, 1));
    if (holds.dtype != RF_BOOL || holds.shape.rank > 0)
        return rf_error(holds.dtype != RF_BOOL ? RF_ERR_TYPE : RF_ERR_SHAPE,
                        "the loop's condition is %s %s, expected a bool scalar",
                        rf_dtype_name(holds.dtype), rf_shape_text(holds.shape).text);
    return RF_OK;
}

static rf_status infer_while(const rf_infer_args *args)
{
    rf_function_list functions = ((const rf_call_attrs *)args->attrs)->functions;
    if (functions.count != 2)
        return rf_error(RF_ERR_ARGUMENT, "it has %zu functions, expected 2", functions.count);
    for (size_t i = 0; i < functions.count; i++)
        if (rf_function_end_of_written(functions.at[i]) > args->n_out)
            return rf_error(RF_ERR_ARGUMENT, "it writes a value that it does not carry");
    rf_tensor *arguments = rf_alloc(args->n_in + args->n_out, sizeof *arguments);
    rf_status status = arguments ? infer_carried(args, functions, arguments) : RF_ERR_MEMORY;
    free(arguments);
    return status;
}

const rf_op_def rf_op_while = {
    .name = "RfWhile",
    .inputs = { { "inputs", NULL, RF_ANY_DTYPE, RF_INPUT_LIST } },
    .count_outputs = count_carried,
    .attrs = rf_call_attr_defs,
    .attrs_size = sizeof(rf_call_attrs),
    .flags = RF_OP_CALLS,
    .infer = infer_while,
    .compute = rf_compute_call,
    .gradient = rf_while_gradient,
};
RF_REGISTER_OP(rf_op_while)
