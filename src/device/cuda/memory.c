/* Memory on a card, pinned on the host, and shared between processes. */
#include <string.h>

#include "device/cuda/state.h"

/* cudaMalloc() packs smaller allocations into blocks of this size, and a handle shares a whole
 * block. */
#define SHARED_BLOCK_BYTES ((size_t)2 << 20)

_Static_assert(sizeof(rf_gpu_handle) == sizeof(cudaIpcMemHandle_t), "a handle is CUDA's own");

rf_status rf_cuda_free_bytes(rf_gpu *gpu, size_t *free, size_t *total)
{
    return RF_CUDA_CALL(gpu, cudaMemGetInfo(free, total), "measure its memory");
}

static cudaError_t allocate(rf_gpu_memory kind, size_t bytes, void **out)
{
    if (bytes > PTRDIFF_MAX)
        return cudaErrorMemoryAllocation;
    /* With unified addressing, kernels reach such memory by the host's own pointer. */
    if (kind == RF_GPU_PINNED)
        return cudaHostAlloc(out, bytes, cudaHostAllocPortable | cudaHostAllocMapped);
    return cudaMalloc(out, bytes + (kind == RF_GPU_EXPORTABLE ? -bytes % SHARED_BLOCK_BYTES : 0));
}

rf_status rf_cuda_allocate(rf_gpu *gpu, rf_gpu_memory kind, size_t bytes, void **out)
{
    void *data = NULL;
    rf_cuda_lock();
    rf_status status = RF_CUDA_CALL(gpu, allocate(kind, bytes, &data), "allocate memory");
    rf_cuda_unlock();
    if (status == RF_OK)
        *out = data;
    return status;
}

void rf_cuda_release(rf_gpu *gpu, rf_gpu_memory kind, void *data)
{
    rf_cuda_lock();
    RF_CUDA_TIDY(gpu, kind == RF_GPU_PINNED ? cudaFreeHost(data) : cudaFree(data));
    rf_cuda_unlock();
}

rf_status rf_cuda_pin(rf_gpu *gpu, void *pages, size_t bytes)
{
    rf_cuda_lock();
    rf_status status = RF_CUDA_CALL(gpu, cudaHostRegister(pages, bytes, cudaHostRegisterPortable),
                                    "pin the host's memory");
    rf_cuda_unlock();
    return status;
}

void rf_cuda_unpin(rf_gpu *gpu, void *pages)
{
    rf_cuda_lock();
    RF_CUDA_TIDY(gpu, cudaHostUnregister(pages));
    rf_cuda_unlock();
}

rf_status rf_cuda_export(rf_gpu *gpu, void *allocation, rf_gpu_handle *out)
{
    cudaIpcMemHandle_t handle = { { 0 } };
    RF_TRY(RF_CUDA_CALL(gpu, cudaIpcGetMemHandle(&handle, allocation), "share its memory"));
    memcpy(out, &handle, sizeof handle);
    return RF_OK;
}

rf_status rf_cuda_map(rf_gpu *gpu, const rf_gpu_handle *handle, void **out)
{
    cudaIpcMemHandle_t theirs;
    memcpy(&theirs, handle, sizeof theirs);
    rf_cuda_lock();
    rf_status status =
        RF_CUDA_CALL(gpu, cudaIpcOpenMemHandle(out, theirs, cudaIpcMemLazyEnablePeerAccess),
                     "map another process's memory");
    rf_cuda_unlock();
    return status;
}

void rf_cuda_unmap(rf_gpu *gpu, void *mapped)
{
    rf_cuda_lock();
    RF_CUDA_TIDY(gpu, cudaIpcCloseMemHandle(mapped));
    rf_cuda_unlock();
}
