#include "runtime/executor/gpu_work.h"

#include "kernels/gpu/faults.h"

rf_status rf_gpu_work_launch(const rf_gpu_work *work, const rf_kernel_args *args)
{
    rf_gpu_call call = work->call;
    call.args = args;
    pthread_mutex_lock(&work->card->lock);
    rf_status status = rf_gpu_timer_before(work->timer, call.node, RF_STREAM_COMPUTE);
    if (status == RF_OK)
        status = rf_gpu_timer_after(work->timer, call.op->launch(&call));
    pthread_mutex_unlock(&work->card->lock);
    return status;
}

rf_status rf_gpu_work_copy(const rf_gpu_work *work, void *to, const void *from, size_t bytes)
{
    pthread_mutex_lock(&work->card->lock);
    rf_status status = rf_gpu_timer_before(work->timer, work->call.node, RF_STREAM_COMPUTE);
    if (status == RF_OK)
        status = rf_gpu_timer_after(work->timer, rf_gpu_copy(&work->call, to, from, bytes));
    pthread_mutex_unlock(&work->card->lock);
    return status;
}

rf_status rf_gpu_work_transfer(const rf_gpu_work *work, rf_gpu_stream stream, void *to,
                               const void *from, size_t bytes)
{
    rf_gpu *gpu = work->card->gpu;
    pthread_mutex_lock(&work->card->lock);
    rf_status status = rf_gpu_timer_before(work->timer, work->call.node, stream);
    if (status == RF_OK)
        status = rf_gpu_timer_after(work->timer, gpu->backend->copy(gpu, stream, to, from, bytes));
    pthread_mutex_unlock(&work->card->lock);
    return status;
}

rf_status rf_gpu_work_pass_fault(const rf_gpu_work *from, const rf_gpu_work *to)
{
    if (!from->follows_checks && !to->follows_checks)
        return RF_OK;
    rf_gpu_call call = to->call;
    call.faults.updates = false;
    pthread_mutex_lock(&to->card->lock);
    rf_status status = rf_gpu_launch(&call, &rf_gpu_pass_fault, 1, &from->call.faults);
    pthread_mutex_unlock(&to->card->lock);
    return status;
}

rf_status rf_gpu_work_check_finite(const rf_gpu_work *work, const rf_tensor *tensor)
{
    size_t bytes = rf_tensor_bytes(tensor);
    rf_tensor copy = { tensor->dtype, tensor->shape, rf_alloc_buffer(bytes) };
    rf_status status =
        copy.data ? rf_card_read(work->card, copy.data, tensor->data, bytes) : RF_ERR_MEMORY;
    if (status == RF_OK)
        status = rf_tensor_check_finite(&copy);
    free(copy.data);
    return status;
}
