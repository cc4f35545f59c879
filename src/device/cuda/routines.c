/* What products and convolutions have in common. */
#include <stdlib.h>

#include "device/cuda/library.h"

void rf_cuda_release_routine(rf_gpu *gpu, rf_gpu_routine *routine)
{
    rf_cuda_lock();
    RF_CUDA_TIDY(gpu, cudaSuccess);
    routine->library->release(routine);
    rf_cuda_unlock();
    free(routine);
}

rf_status rf_cuda_prepare_routine(rf_gpu *gpu, const rf_gpu_routine_spec *spec,
                                  rf_gpu_routine **out, size_t *workspace_bytes)
{
    RF_TRY(rf_cuda_enter(gpu));
    const rf_cuda_library *library =
        spec->kind == RF_ROUTINE_PRODUCT ? &rf_cuda_products : &rf_cuda_convolutions;
    rf_gpu_routine *r = calloc(1, library->routine_size);
    if (!r)
        return rf_cuda_error(RF_ERR_MEMORY, "out of memory");
    r->library = library;
    r->spec = *spec;
    r->element_size = spec->dtype == RF_FLOAT64 ? sizeof(double) : sizeof(float);
    if (spec->dtype == RF_FLOAT64)
        r->spec.precision = RF_PRECISION_FLOAT32; /* nothing is rounded */

    rf_cuda_lock();
    rf_status status = library->prepare((rf_cuda *)gpu, r);
    rf_cuda_unlock();
    if (status != RF_OK) {
        rf_cuda_release_routine(gpu, r);
        return status;
    }
    for (int i = 0; spec->alignment < RF_CUDA_OPERAND_ALIGNMENT && i < RF_CUDA_OPERANDS; i++)
        r->realigned[i] = rf_cuda_reserve(r, r->bytes[i]);
    *workspace_bytes = r->workspace_bytes;
    *out = r;
    return RF_OK;
}

rf_status rf_cuda_run_routine(rf_gpu *gpu, const rf_gpu_routine *r, const rf_gpu_operands *given)
{
    const void *operands[RF_CUDA_OPERANDS] = { given->a, given->b, given->bias, given->result };
    for (int i = 0; i < RF_CUDA_OPERANDS; i++) {
        if ((uintptr_t)operands[i] % r->spec.alignment)
            return rf_cuda_error(RF_ERR_ARGUMENT, "an operand is less aligned than was promised");
        if ((uintptr_t)operands[i] % RF_CUDA_OPERAND_ALIGNMENT == 0)
            continue;
        void *aligned = (char *)given->workspace + r->realigned[i];
        if (i != RF_CUDA_RESULT)
            RF_TRY(rf_cuda_copy(gpu, RF_STREAM_COMPUTE, aligned, operands[i], r->bytes[i]));
        operands[i] = aligned;
    }
    const rf_gpu_operands o = { operands[RF_CUDA_A], operands[RF_CUDA_B], operands[RF_CUDA_BIAS],
                                (void *)operands[RF_CUDA_RESULT], given->workspace };
    RF_TRY(rf_cuda_enter(gpu));
    RF_TRY(r->library->run((rf_cuda *)gpu, r, &o));
    size_t bytes_back = o.result == given->result ? 0 : r->bytes[RF_CUDA_RESULT];
    return rf_cuda_copy(gpu, RF_STREAM_COMPUTE, given->result, o.result, bytes_back);
}
