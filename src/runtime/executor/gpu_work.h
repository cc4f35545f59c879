/* What a bound instruction does on a GPU. All of it is only queued. */
#ifndef RF_RUNTIME_EXECUTOR_GPU_WORK_H
#define RF_RUNTIME_EXECUTOR_GPU_WORK_H

#include "runtime/executor/gpu_timer.h"

typedef struct rf_gpu_work {
    rf_card *card;
    rf_gpu_call call;       /* its op is NULL for a copy, or for a view of a variable */
    bool follows_checks;    /* some kernel of its program can raise a fault on this GPU */
    rf_gpu_event *done;     /* of a download, an export or a fence */
    rf_gpu_timer *timer;    /* its program's, for this GPU */
    const void *prefetched; /* unless NULL, an upload finds its bytes there, on the GPU */
} rf_gpu_work;

/* `args` stands in for the call's own. */
rf_status rf_gpu_work_launch(const rf_gpu_work *work, const rf_kernel_args *args);

/* Within the GPU, in the order of its kernels. */
rf_status rf_gpu_work_copy(const rf_gpu_work *work, void *to, const void *from, size_t bytes);

/* Into or out of the GPU, beside its kernels. */
rf_status rf_gpu_work_transfer(const rf_gpu_work *work, rf_gpu_stream stream, void *to,
                               const void *from, size_t bytes);

/* Makes the run of `to` fail if that of `from` has by now. They are at one rendezvous. */
rf_status rf_gpu_work_pass_fault(const rf_gpu_work *from, const rf_gpu_work *to);

/* Waits for the GPU, and looks at the tensor on the host. Only for debugging. */
rf_status rf_gpu_work_check_finite(const rf_gpu_work *work, const rf_tensor *tensor);

#endif
