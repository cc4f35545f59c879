/* Sums of gradients, and their norms. These run beside variables, so they give the CPU's bits. */
#include <inttypes.h>

#include "graph/gpu_op.h"
#include "kernels/gpu/square_sum.h"
#include "kernels/gpu/weighted_sum.h"
#include "ops/replica/finite.h"

#define ROW_BLOCKS 512 /* a block takes several rows at a time only where that leaves so many */

/* ---- AddN, and sums and means over workers ---- */

/* What to call a mean that must be finite. Otherwise empty. */
static const char *finite_name(const rf_gpu_call *call)
{
    const rf_attr *name = rf_attrs_find(call->node->attrs, "finite");
    return name ? name->as.string : "";
}

static size_t count_terms(const rf_gpu_call *call)
{
    return rf_node_is(call->node, RF_OP_JOINT) ? call->args->n_workers : call->args->n_in;
}

static rf_gpu_sum_params pass_from(const rf_gpu_call *call, size_t first)
{
    const rf_kernel_args *args = call->args;
    bool is_joint = rf_node_is(call->node, RF_OP_JOINT);
    size_t terms = count_terms(call), end = RF_MIN(first + RF_GPU_MOST_TERMS, terms);
    rf_gpu_sum_params p = {
        .dtype = args->out->dtype,
        .n_terms = (int)(end - first),
        .first_term = first,
        .count = rf_tensor_count(args->out),
        .is_last = end == terms,
        .is_weighted = is_joint && args->n_in > 1,
        .must_be_finite = *finite_name(call),
        .out = args->out->data,
    };
    p.total = p.is_weighted && terms > RF_GPU_MOST_TERMS ? args->scratch : NULL;
    size_t offset = is_joint ? (size_t)args->first_element * rf_dtype_size(args->out->dtype) : 0;
    for (size_t k = first; k < end; k++) {
        const rf_tensor *in = is_joint ? args->workers[k] : &args->in[k];
        p.terms[k - first] = (const char *)in->data + offset;
        p.weights[k - first] = p.is_weighted ? in[1].data : NULL;
    }
    return p;
}

static void prepare_mean(rf_gpu_call *call)
{
    call->scratch_bytes = sizeof(double);
}

static rf_status launch_sum(const rf_gpu_call *call)
{
    for (size_t first = 0; first < count_terms(call); first += RF_GPU_MOST_TERMS) {
        const rf_gpu_sum_params p = pass_from(call, first);
        if (!p.total)
            break;
        RF_TRY(rf_gpu_launch(call, &rf_gpu_add_weights, 1, &p));
    }
    for (size_t first = 0; first < count_terms(call); first += RF_GPU_MOST_TERMS) {
        const rf_gpu_sum_params p = pass_from(call, first);
        RF_TRY(rf_gpu_launch_over(call, &rf_gpu_weighted_sum, RF_MAX(p.count, 1), &p));
    }
    return RF_OK;
}

static rf_status explain_mean(const rf_gpu_call *call, const rf_gpu_fault *fault)
{
    if (fault->integer == RF_GPU_BAD_WEIGHT)
        return rf_error(RF_ERR_NUMERIC, "worker %" PRId64 " gave the weight %g", fault->index,
                        fault->real);
    if (fault->integer == RF_GPU_SUM_NOT_FINITE)
        return rf_error(RF_ERR_NOT_FINITE, "%s overflows in the mean of all ranks",
                        finite_name(call));
    rf_tensor value = rf_tensor_view(RF_FLOAT64, RF_SCALAR, &fault->real);
    return rf_require_finite(&value, finite_name(call), fault->index);
}

/* ---- Norms ---- */

static rf_status launch_square_sum(const rf_gpu_call *call)
{
    const rf_tensor *x = call->args->in, *out = call->args->out;
    size_t width = rf_tensor_row_bytes(x) / rf_dtype_size(x->dtype);
    rf_gpu_square_sum_params p = {
        .dtype = x->dtype,
        .rows = width ? (size_t)rf_shape_rows(x->shape) : 0,
        .width = width,
        .x = x->data,
        .digits = out->data,
    };
    while (2 << p.row_shift <= RF_GPU_MOST_SQUARE_ROWS && p.rows >> (p.row_shift + 1) >= ROW_BLOCKS)
        p.row_shift++;
    RF_TRY(rf_gpu_clear(call, out->data, rf_tensor_bytes(out)));
    return rf_gpu_launch_over(call, &rf_gpu_square_sum, (p.rows >> p.row_shift) * RF_BLOCK_THREADS,
                              &p);
}

static rf_status launch_root(const rf_gpu_call *call)
{
    const rf_gpu_root_params p = { call->args->in->data, call->args->out->data };
    return rf_gpu_launch(call, &rf_gpu_root_of_sum, 1, &p);
}

static const rf_gpu_op sum_ops[] = {
    { "AddN", .launch = launch_sum },
    { "RfReplicaSum", .launch = launch_sum },
    { "RfReplicaMean", .prepare = prepare_mean, .launch = launch_sum, .explain = explain_mean },
    { "RfSquareSum", .launch = launch_square_sum },
    { "RfRootOfSum", .launch = launch_root },
};
RF_REGISTER_GPU_OPS(sum_ops)
