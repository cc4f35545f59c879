#include "ops/gpu/data_format.h"

#include <string.h>

#include "ops/gpu/copy.h"
#include "ops/nn/image/data_format.h"

/* A call with the channels last. The transposed images come after the op's own scratch. */
typedef struct {
    rf_gpu_call call;
    rf_kernel_args args;
    rf_tensor in[RF_OP_MAX_INPUTS], out[RF_IMAGE_OP_MAX_OUTPUTS];
    size_t bytes;
} transposed_call;

static bool has_channels_first(const rf_gpu_call *call)
{
    return rf_channels_come_first(*(const char *const *)call->args->attrs);
}

static void give_room(transposed_call *last, char *end, rf_tensor *images)
{
    images->shape = rf_move_channels(images->shape, true);
    last->bytes += rf_gpu_align(rf_tensor_bytes(images));
    images->data = end ? end - last->bytes : NULL;
}

/* Without the `end` of the scratch, it only finds the shapes and the bytes. */
static void lay_out(const rf_gpu_call *call, char *end, transposed_call *last)
{
    const rf_kernel_args *args = call->args;
    const rf_image_op *op = args->def->context;
    *last = (transposed_call){ .call = *call, .args = *args };
    last->call.args = &last->args;
    last->args.in = memcpy(last->in, args->in, args->n_in * sizeof *args->in);
    last->args.out = memcpy(last->out, args->out, args->n_out * sizeof *args->out);
    for (size_t i = 0; i < args->n_in; i++)
        if (op->images >> i & 1)
            give_room(last, end, &last->in[i]);
    if (op->makes_images)
        give_room(last, end, &last->out[0]);
}

void rf_gpu_image_op_prepare(rf_gpu_call *call)
{
    const rf_gpu_image_op *op = call->op->context;
    transposed_call last = { .call = *call };
    if (has_channels_first(call))
        lay_out(call, NULL, &last);
    if (op->prepare)
        op->prepare(&last.call);
    call->routine_spec = last.call.routine_spec;
    call->scratch_bytes = rf_gpu_align(last.call.scratch_bytes) + last.bytes;
}

rf_status rf_gpu_image_op_launch(const rf_gpu_call *call)
{
    const rf_gpu_image_op *op = call->op->context;
    if (!has_channels_first(call))
        return op->launch(call);

    const rf_kernel_args *args = call->args;
    const rf_image_op *format = args->def->context;
    transposed_call last;
    lay_out(call, (char *)args->scratch + call->scratch_bytes, &last);
    for (size_t i = 0; i < args->n_in; i++)
        if (format->images >> i & 1)
            RF_TRY(rf_gpu_copy_view(call, &last.in[i], rf_channels_last_view(&args->in[i])));
    RF_TRY(op->launch(&last.call));
    if (!format->makes_images)
        return RF_OK;
    rf_strided to = rf_channels_last_view(args->out), from = rf_strided_of(last.out);
    return rf_gpu_copy_strided(call, &to, &from, last.out->shape, rf_dtype_size(last.out->dtype));
}
