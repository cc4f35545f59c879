/* The GPU's forms of kernels/cpu/copy.h. These are kernels, so they may write variables. */
#ifndef RF_OPS_GPU_COPY_H
#define RF_OPS_GPU_COPY_H

#include "graph/gpu_op.h"
#include "kernels/cpu/copy.h"
#include "kernels/gpu/index/copy.h"

rf_status rf_gpu_copy_strided(const rf_gpu_call *call, const rf_strided *to, const rf_strided *from,
                              rf_shape shape, size_t size);

/* Sets the dense `to` from a view of its shape. */
rf_status rf_gpu_copy_view(const rf_gpu_call *call, const rf_tensor *to, rf_strided from);

/* Repeats `from` as NumPy would. */
rf_status rf_gpu_copy_broadcast(const rf_gpu_call *call, const rf_tensor *to,
                                const rf_tensor *from);

/* `element` is on the host. */
rf_status rf_gpu_fill_tensor(const rf_gpu_call *call, const rf_tensor *tensor, const void *element);

/* Copies that share launches. Start with only `call` set, and end with rf_gpu_copies_flush(). */
typedef struct rf_gpu_copies {
    const rf_gpu_call *call;
    size_t count;
    rf_gpu_parts_params params;
} rf_gpu_copies;

/* As rf_copy_rows(). */
rf_status rf_gpu_copies_add(rf_gpu_copies *copies, void *to, size_t to_stride, const void *from,
                            size_t from_stride, size_t rows, size_t bytes);
rf_status rf_gpu_copies_flush(rf_gpu_copies *copies);

/* The widest word that divides each of some addresses and sizes, given their bitwise or. */
static inline size_t rf_gpu_word_of(uintptr_t multiples)
{
    multiples |= RF_GPU_WIDEST_WORD;
    return multiples & -multiples;
}

#endif
