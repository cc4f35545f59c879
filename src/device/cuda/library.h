/* A kind of routine, which one of NVIDIA's libraries computes.
 *
 * A library's choice of algorithm, and so the bits of its result, depends on the alignment that it
 * is promised. Ours depends on how variables are sharded. So the promise is always the same, and an
 * operand that falls short of it goes through the workspace. */
#ifndef RF_DEVICE_CUDA_LIBRARY_H
#define RF_DEVICE_CUDA_LIBRARY_H

#include "device/cuda/state.h"

#define RF_CUDA_OPERAND_ALIGNMENT 16 /* the widest load, and all that tensor cores need */

enum {
    RF_CUDA_A,
    RF_CUDA_B,
    RF_CUDA_BIAS,
    RF_CUDA_RESULT,
    RF_CUDA_OPERANDS
};

/* A library's own struct starts with this. */
struct rf_gpu_routine {
    const struct rf_cuda_library *library;
    rf_gpu_routine_spec spec;
    size_t element_size, workspace_bytes;
    size_t bytes[RF_CUDA_OPERANDS];     /* `prepare` sets these */
    size_t realigned[RF_CUDA_OPERANDS]; /* offsets in the workspace */
};

/* The GPU has been entered before each call. */
typedef struct rf_cuda_library {
    size_t routine_size;
    rf_status (*prepare)(rf_cuda *cuda, rf_gpu_routine *routine); /* under rf_cuda_lock() */
    rf_status (*run)(rf_cuda *cuda, const rf_gpu_routine *routine, const rf_gpu_operands *operands);
    void (*release)(rf_gpu_routine *routine); /* also after `prepare` has failed */
} rf_cuda_library;

extern const rf_cuda_library rf_cuda_products, rf_cuda_convolutions;

/* Adds to the workspace, and gives the offset of what was added. */
static inline size_t rf_cuda_reserve(rf_gpu_routine *routine, size_t bytes)
{
    size_t offset = routine->workspace_bytes;
    routine->workspace_bytes += rf_gpu_align(bytes);
    return offset;
}

#endif
