/* How GPU kernels are written. Each .c file of this folder is compiled twice: by nvcc into the CUDA
 * plug-in, and as plain C for the simulated GPU, which tests its arithmetic and indexing anywhere.
 * So it keeps to what C and C++ share, and includes only headers of this folder and ../common.
 *
 *     RF_GPU_KERNEL(rf_gpu_scale, rf_gpu_scale_params)
 *     {
 *         RF_EACH_ELEMENT (i, p->count)
 *             p->y[i] = p->factor * p->x[i];
 *     }
 *
 * A body describes one block of RF_BLOCK_THREADS threads, and sees `p` and `block`. Blocks run in
 * any order. No result may depend on that order, so floats are never added atomically. Neither
 * compiler contracts a product and a sum, so + - * / and sqrt give the CPU's bits. */
#ifndef RF_KERNELS_GPU_KERNEL_H
#define RF_KERNELS_GPU_KERNEL_H

#include "kernels/common/function.h"

#define RF_BLOCK_THREADS 256
#define RF_GPU_MOST_PARAM_BYTES 4000 /* CUDA allows 4,096 for all of a kernel's arguments */

/* An error that only the data shows, such as an id out of range. The op gives the numbers their
 * meaning, and turns them into a message: see `explain` in graph/gpu_op.h. */
typedef struct rf_gpu_fault {
    int64_t index, integer;
    double real;
} rf_gpu_fault;

/* The first fault of a run. It lies in pinned memory, so the host reads it without a copy. */
typedef struct rf_gpu_fault_report {
    rf_gpu_fault fault;
    volatile int site; /* written last; 0 while there is no fault */
} rf_gpu_fault_report;

typedef struct rf_gpu_faults {
    int *raised; /* on the GPU: whether any kernel of the run has reported */
    rf_gpu_fault_report *report;
    int site;     /* tells the host which instruction this is */
    bool updates; /* the kernel's op writes a variable, so it does nothing after a fault */
} rf_gpu_faults;

typedef struct rf_gpu_block {
    size_t index, count;
    rf_gpu_faults faults;
    int shuffle; /* simulated threads run in the order of their numbers xor this */
} rf_gpu_block;

/* The host's handle on a kernel. */
typedef struct rf_gpu_kernel {
    const char *name;
    size_t params_size;
    void (*simulate)(const void *params, const rf_gpu_block *block);
} rf_gpu_kernel;

/* Both compilers' forms of:
 *
 *   RF_GPU_KERNEL(name, params)  starts a body, and defines the rf_gpu_kernel `name`.
 *   RF_UNROLL(n)                 stands before a loop, of which nvcc is to do n turns at a time.
 *   RF_SHARED                    stands before an array that the block's threads share.
 *   RF_EACH_ELEMENT (i, count)   deals 0 <= i < count out to all threads of all blocks.
 *   RF_EACH_THREAD (t)           runs a statement on each thread, and then waits for the block.
 *                                It may not break or return.
 *
 * Every thread runs what stands outside those two loops, so that must be the same for all, and
 * write no memory. A value goes from one RF_EACH_THREAD to the next through a shared array. */
#ifdef __CUDACC__

extern "C" int rf_cuda_register(const char *name, size_t params_size, const void *function);

#define RF_PRAGMA(...) _Pragma(#__VA_ARGS__)
#define RF_UNROLL(n) RF_PRAGMA(unroll n)
#define RF_SHARED __shared__

#define RF_GPU_KERNEL(name, params)                                                \
    RF_GPU_FUNCTION void name##_body(const params *p, const rf_gpu_block *block);  \
    static __global__ void __launch_bounds__(RF_BLOCK_THREADS)                     \
        name##_entry(const __grid_constant__ params p, const rf_gpu_faults faults) \
    {                                                                              \
        const rf_gpu_block block = { blockIdx.x, gridDim.x, faults, 0 };           \
        if (!faults.updates || !__syncthreads_or(*faults.raised))                  \
            name##_body(&p, &block);                                               \
    }                                                                              \
    [[maybe_unused]] static const int name##_index =                               \
        rf_cuda_register(#name, sizeof(params), (const void *)name##_entry);       \
    RF_GPU_FUNCTION void name##_body(const params *p, [[maybe_unused]] const rf_gpu_block *block)

#define RF_EACH_ELEMENT(i, total)                                               \
    for (size_t i = block->index * RF_BLOCK_THREADS + threadIdx.x; i < (total); \
         i += block->count * RF_BLOCK_THREADS)

#define RF_EACH_THREAD(t) \
    for (int t = (int)threadIdx.x, t##_done = 0; !t##_done; t##_done = 1, __syncthreads())

RF_GPU_FUNCTION bool rf_gpu_is_first_to_raise(int *raised)
{
    return atomicExch(raised, 1) == 0;
}

RF_GPU_FUNCTION void rf_gpu_publish(void)
{
    __threadfence_system();
}

/* For shared or global memory. Unlike floats, integers add up the same in any order. */
RF_GPU_FUNCTION void rf_gpu_add_atomically(int64_t *sum, int64_t term)
{
    atomicAdd((unsigned long long *)sum, (unsigned long long)term);
}

/* The upper 64 of its 128 bits. */
RF_GPU_FUNCTION uint64_t rf_gpu_high_product(uint64_t a, uint64_t b)
{
    return __umul64hi(a, b);
}

#else

#define RF_UNROLL(n)
#define RF_SHARED static /* one block runs at a time */

/* NOLINTBEGIN(bugprone-macro-parentheses): their arguments are declared */
#define RF_GPU_KERNEL(name, params)                                      \
    _Static_assert(sizeof(params) <= RF_GPU_MOST_PARAM_BYTES, #params);  \
    static void name##_body(const params *p, const rf_gpu_block *block); \
    static void name##_entry(const void *p, const rf_gpu_block *block)   \
    {                                                                    \
        if (!block->faults.updates || !*block->faults.raised)            \
            name##_body(p, block);                                       \
    }                                                                    \
    const rf_gpu_kernel name = { #name, sizeof(params), name##_entry };  \
    static void name##_body(const params *p, __attribute__((unused)) const rf_gpu_block *block)

#define RF_EACH_ELEMENT(i, total)                                 \
    for (size_t i = block->index * RF_BLOCK_THREADS; i < (total); \
         i += (i + 1) % RF_BLOCK_THREADS ? 1 : (block->count - 1) * RF_BLOCK_THREADS + 1)

#define RF_EACH_THREAD(t)                                                   \
    for (int t##_turn = 0, t = block->shuffle; t##_turn < RF_BLOCK_THREADS; \
         t = ++t##_turn ^ block->shuffle)
/* NOLINTEND(bugprone-macro-parentheses) */

RF_GPU_FUNCTION bool rf_gpu_is_first_to_raise(int *raised)
{
    return *raised ? false : (*raised = 1);
}

RF_GPU_FUNCTION void rf_gpu_publish(void)
{
    __atomic_thread_fence(__ATOMIC_RELEASE);
}

RF_GPU_FUNCTION void rf_gpu_add_atomically(int64_t *sum, int64_t term)
{
    *sum += term;
}

RF_GPU_FUNCTION uint64_t rf_gpu_high_product(uint64_t a, uint64_t b)
{
    return (uint64_t)((unsigned __int128)a * b >> 64);
}

#endif

/* Fails the run. The kernel must still keep within its tensors, and so must later ones, whatever
 * they are given. Only updates are skipped from here on. */
RF_GPU_FUNCTION void rf_gpu_raise(const rf_gpu_faults *faults, rf_gpu_fault fault)
{
    if (*(volatile int *)faults->raised || !rf_gpu_is_first_to_raise(faults->raised))
        return;
    faults->report->fault = fault;
    rf_gpu_publish();
    faults->report->site = faults->site;
}

#endif
