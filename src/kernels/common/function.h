/* This folder has the arithmetic that the CPU's kernels and the GPUs' must agree on. It keeps to
 * what C and C++ share. */
#ifndef RF_KERNELS_COMMON_FUNCTION_H
#define RF_KERNELS_COMMON_FUNCTION_H

#include <math.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* Stands before a function that GPU kernels call. In C, it is an ordinary one. */
#ifdef __CUDACC__
#define RF_GPU_FUNCTION static __device__ __forceinline__
#else
#define RF_GPU_FUNCTION static inline
#endif

#endif
