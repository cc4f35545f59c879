/* Passing a fault from one run to another that it meets. */
#ifndef RF_KERNELS_GPU_FAULTS_H
#define RF_KERNELS_GPU_FAULTS_H

#include "kernels/gpu/kernel.h"

#define RF_GPU_SITE_ELSEWHERE (-1) /* another worker's run failed before it came */

/* One block. Its parameters are the other run's rf_gpu_faults. If that run has failed, so does this
 * one: with the same fault, if it arose at the instruction that they share. */
extern const rf_gpu_kernel rf_gpu_pass_fault;

#endif
