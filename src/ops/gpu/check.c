/* Ops that end a run whose numbers have gone wrong. */
#include "kernels/gpu/elementwise/check.h"

#include <inttypes.h>

#include "ops/gpu/copy.h"
#include "ops/replica/finite.h"

static rf_status launch_check(const rf_gpu_call *call)
{
    const rf_kernel_args *args = call->args;
    const rf_gpu_check_params p = { args->in->dtype, rf_tensor_count(args->in), args->in->data,
                                    args->n_in > 1 ? args->in[1].data : NULL };
    RF_TRY(rf_gpu_launch_over(call, &rf_gpu_check, p.count, &p));
    return args->n_out ? rf_gpu_copy_broadcast(call, args->out, args->in) : RF_OK;
}

static const char *text_of(const rf_gpu_call *call, const char *attribute)
{
    return rf_attrs_find(call->node->attrs, attribute)->as.string;
}

static rf_status explain_finite(const rf_gpu_call *call, const rf_gpu_fault *fault)
{
    rf_tensor value = rf_tensor_view(RF_FLOAT64, RF_SCALAR, &fault->real);
    return rf_require_finite(&value, text_of(call, "what"), fault->integer);
}

static rf_status explain_numerics(const rf_gpu_call *call, const rf_gpu_fault *fault)
{
    const char *message = text_of(call, "message");
    return rf_error(RF_ERR_NUMERIC, "%s%sfound %s at element %" PRId64 " of %s", message,
                    message[0] ? ": " : "", isinf(fault->real) ? "an infinity" : "a NaN",
                    fault->index, rf_shape_text(call->args->in->shape).text);
}

static rf_status explain_assertion(const rf_gpu_call *call, const rf_gpu_fault *fault)
{
    (void)fault;
    rf_kernel_args on_host = *call->args;
    on_host.in = &(const rf_tensor){ RF_BOOL, RF_SCALAR, &(bool){ false } };
    return on_host.def->compute(&on_host);
}

static const rf_gpu_op check_ops[] = {
    { "RfAssertFinite", .launch = launch_check, .explain = explain_finite },
    { "CheckNumerics", .launch = launch_check, .explain = explain_numerics },
    { "RfAssert", .launch = launch_check, .explain = explain_assertion },
};
RF_REGISTER_GPU_OPS(check_ops)
