/* One step of an LSTM or a GRU, or of its gradient: a thread for each unit of each example. */
#ifndef RF_KERNELS_GPU_RECURRENT_H
#define RF_KERNELS_GPU_RECURRENT_H

#include "kernels/common/recurrent.h"
#include "kernels/gpu/dtypes.h"

typedef struct rf_gpu_cell_params {
    rf_recurrence recurrence;
    rf_cell_state state;
    size_t step;
} rf_gpu_cell_params;

extern const rf_gpu_kernel rf_gpu_cell;

#endif
