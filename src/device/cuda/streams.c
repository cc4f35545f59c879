/* Copies, events and graphs. An rf_gpu_event is a cudaEvent_t, and an rf_gpu_graph a
 * cudaGraphExec_t. */
#include "device/cuda/state.h"

static cudaStream_t stream_of(const rf_gpu *gpu, rf_gpu_stream stream)
{
    const rf_cuda *cuda = (const rf_cuda *)gpu;
    return stream == RF_STREAM_COMPUTE ? cuda->work : cuda->streams[stream];
}

rf_status rf_cuda_copy(rf_gpu *gpu, rf_gpu_stream stream, void *to, const void *from, size_t bytes)
{
    cudaStream_t queue = stream_of(gpu, stream);
    return bytes ? RF_CUDA_CALL(gpu, cudaMemcpyAsync(to, from, bytes, cudaMemcpyDefault, queue),
                                "copy")
                 : RF_OK;
}

rf_status rf_cuda_clear(rf_gpu *gpu, void *data, size_t bytes)
{
    cudaStream_t queue = stream_of(gpu, RF_STREAM_COMPUTE);
    return bytes ? RF_CUDA_CALL(gpu, cudaMemsetAsync(data, 0, bytes, queue), "clear memory")
                 : RF_OK;
}

rf_status rf_cuda_finish(rf_gpu *gpu)
{
    const rf_cuda *cuda = (rf_cuda *)gpu;
    for (int stream = 0; stream < RF_STREAMS; stream++)
        RF_TRY(RF_CUDA_CALL(gpu, cudaStreamSynchronize(cuda->streams[stream]), "finish its work"));
    return RF_OK;
}

/* ---- Events ---- */

rf_status rf_cuda_create_event(rf_gpu *gpu, bool is_timed, rf_gpu_event **out)
{
    cudaEvent_t event = NULL;
    unsigned flags = is_timed ? cudaEventDefault : cudaEventDisableTiming;
    RF_TRY(RF_CUDA_CALL(gpu, cudaEventCreateWithFlags(&event, flags), "create an event"));
    *out = (rf_gpu_event *)event;
    return RF_OK;
}

void rf_cuda_destroy_event(rf_gpu *gpu, rf_gpu_event *event)
{
    RF_CUDA_TIDY(gpu, cudaEventDestroy((cudaEvent_t)event));
}

rf_status rf_cuda_record(rf_gpu *gpu, rf_gpu_stream stream, rf_gpu_event *event)
{
    return RF_CUDA_CALL(gpu, cudaEventRecord((cudaEvent_t)event, stream_of(gpu, stream)),
                        "record an event");
}

rf_status rf_cuda_wait(rf_gpu *gpu, rf_gpu_stream stream, rf_gpu_event *event)
{
    return RF_CUDA_CALL(gpu, cudaStreamWaitEvent(stream_of(gpu, stream), (cudaEvent_t)event, 0),
                        "wait for an event");
}

rf_status rf_cuda_is_reached(rf_gpu *gpu, rf_gpu_event *event, bool *out)
{
    RF_TRY(rf_cuda_enter(gpu));
    cudaError_t result = cudaEventQuery((cudaEvent_t)event);
    *out = result == cudaSuccess;
    if (result != cudaErrorNotReady)
        return rf_cuda_check(gpu, result, "poll an event");
    (void)cudaGetLastError();
    return RF_OK;
}

rf_status rf_cuda_seconds_between(rf_gpu *gpu, rf_gpu_event *from, rf_gpu_event *to, double *out)
{
    float milliseconds = 0;
    RF_TRY(RF_CUDA_CALL(gpu,
                        cudaEventElapsedTime(&milliseconds, (cudaEvent_t)from, (cudaEvent_t)to),
                        "time two events"));
    *out = milliseconds / 1e3;
    return RF_OK;
}

/* ---- Graphs ---- */

/* The relaxed mode restricts no other thread, and lets a library allocate at its first call. */
rf_status rf_cuda_begin_graph(rf_gpu *gpu)
{
    rf_cuda *cuda = (rf_cuda *)gpu;
    rf_cuda_lock();
    rf_status status = RF_CUDA_CALL(
        gpu, cudaStreamBeginCapture(cuda->capture, cudaStreamCaptureModeRelaxed), "begin a graph");
    if (status == RF_OK)
        cuda->work = cuda->capture;
    else
        rf_cuda_unlock();
    return status;
}

rf_status rf_cuda_end_graph(rf_gpu *gpu, rf_gpu_graph **out)
{
    rf_cuda *cuda = (rf_cuda *)gpu;
    *out = NULL;
    if (cuda->work != cuda->capture) /* beginning failed, and its message stands */
        return RF_ERR_STATE;
    cuda->work = cuda->streams[RF_STREAM_COMPUTE];

    cudaGraph_t graph = NULL;
    cudaGraphExec_t executable = NULL;
    rf_status status =
        RF_CUDA_CALL(gpu, cudaStreamEndCapture(cuda->capture, &graph), "capture a graph");
    if (status == RF_OK)
        status = rf_cuda_check(gpu, cudaGraphInstantiateWithFlags(&executable, graph, 0),
                               "instantiate a graph");
    if (graph)
        RF_CUDA_TIDY(gpu, cudaGraphDestroy(graph));
    rf_cuda_unlock();
    if (status == RF_OK)
        *out = (rf_gpu_graph *)executable;
    return status;
}

rf_status rf_cuda_replay(rf_gpu *gpu, rf_gpu_graph *graph)
{
    cudaStream_t queue = stream_of(gpu, RF_STREAM_COMPUTE);
    return RF_CUDA_CALL(gpu, cudaGraphLaunch((cudaGraphExec_t)graph, queue), "replay a graph");
}

void rf_cuda_destroy_graph(rf_gpu *gpu, rf_gpu_graph *graph)
{
    rf_cuda_lock();
    RF_CUDA_TIDY(gpu, cudaGraphExecDestroy((cudaGraphExec_t)graph));
    rf_cuda_unlock();
}
