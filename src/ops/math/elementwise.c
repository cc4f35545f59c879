#include "ops/math/elementwise.h"

#include "ops/basic.h"
#include "ops/math/reduce.h"

rf_status rf_infer_broadcast(const rf_infer_args *args)
{
    rf_shape shape = args->in[0].shape;
    for (size_t i = 1; i < args->n_in; i++)
        RF_TRY(rf_shape_broadcast(shape, args->in[i].shape, &shape));
    args->out[0] = (rf_tensor){ args->in[args->n_in - 1].dtype, shape, NULL };
    return RF_OK;
}

rf_status rf_infer_same_shape(const rf_infer_args *args)
{
    rf_shape shape = args->in[0].shape;
    for (size_t i = 1; i < args->n_in; i++) {
        const rf_input_def *input = rf_op_def_input(args->def, args->n_in, i);
        if (!(input->flags & RF_INPUT_SCALAR) && !rf_shape_merge(shape, args->in[i].shape, &shape))
            return rf_error(RF_ERR_SHAPE, "input %zu (%s) has shape %s, expected %s", i,
                            input->name, rf_shape_text(args->in[i].shape).text,
                            rf_shape_text(shape).text);
    }
    args->out[0] = (rf_tensor){ args->in[args->n_in - 1].dtype, shape, NULL };
    return RF_OK;
}

rf_status rf_compute_elementwise(const rf_kernel_args *args)
{
    rf_loop *const *loop = args->def->context;
    rf_loop_broadcast(*loop, args->in, args->n_in, &args->out[0], args->threads);
    return RF_OK;
}

void rf_gradient_of_choice(rf_graph *g, const rf_grad_args *args, rf_value first_chosen)
{
    size_t first = args->n_in - 2, second = args->n_in - 1;
    rf_value dy = args->dy[0], zero = rf_scalar_like(g, dy, 0);
    if (args->wanted[first])
        args->dx[first] = rf_unbroadcast(g, args, first, rf_select(g, first_chosen, dy, zero));
    if (args->wanted[second])
        args->dx[second] = rf_unbroadcast(g, args, second, rf_select(g, first_chosen, zero, dy));
}
