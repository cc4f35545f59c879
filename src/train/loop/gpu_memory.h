/* A plan takes its memory on the GPUs when it is compiled. A job that has room for its first step,
 * but not for a short batch or an evaluation, is to fail at once and not after an epoch. */
#ifndef RF_TRAIN_LOOP_GPU_MEMORY_H
#define RF_TRAIN_LOOP_GPU_MEMORY_H

#include "train/loop/trainer.h"

/* On every worker, once the trainer has started: compiles the plans for each size of batch. Does
 * nothing on CPUs. Errors: RF_ERR_MEMORY, with the bytes needed. */
rf_status rf_reserve_gpu_memory(rf_trainer *trainer);

#endif
