#include "ops/math/elementwise.h"

#include "ops/basic.h"
#include "ops/math/reduce.h"

int64_t rf_shape_dim_from_end(const rf_shape *shape, int position)
{
    return position <= shape->rank ? shape->dims[shape->rank - position] : 1;
}

rf_status rf_shape_broadcast(rf_shape a, rf_shape b, rf_shape *out)
{
    rf_shape both = { .rank = RF_MAX(a.rank, b.rank) };
    if (a.rank == RF_UNKNOWN || b.rank == RF_UNKNOWN)
        both = RF_ANY_SHAPE;
    for (int i = 1; i <= both.rank; i++) {
        int64_t in_a = rf_shape_dim_from_end(&a, i), in_b = rf_shape_dim_from_end(&b, i);
        bool a_yields = in_a == 1 || (in_a == RF_UNKNOWN && in_b != 1);
        if (!a_yields && in_a != in_b && in_b != 1 && in_b != RF_UNKNOWN)
            return rf_error(RF_ERR_SHAPE, "the shapes %s and %s do not broadcast",
                            rf_shape_text(a).text, rf_shape_text(b).text);
        both.dims[both.rank - i] = a_yields ? in_b : in_a;
    }
    *out = both;
    return RF_OK;
}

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
