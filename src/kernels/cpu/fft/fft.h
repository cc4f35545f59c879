/* Fourier transforms over a tensor's last axes. They are computed in complex128 and rounded once.
 * One thread does a whole line, so the bits are the same for any number of threads. */
#ifndef RF_KERNELS_CPU_FFT_FFT_H
#define RF_KERNELS_CPU_FFT_FFT_H

#include "tensor/tensor.h"

#define RF_FFT_MAX_LENGTH INT32_MAX

/* x is cut, or padded with zeros, to `shape`. If x or y is real, the other has only the first
 * n / 2 + 1 terms along the last axis, whose conjugates are the rest. */
typedef struct rf_fft_problem {
    rf_tensor x, y;
    rf_shape shape;
    int axes;
    bool inverse; /* which also divides by the lengths */
    int threads;
} rf_fft_problem;

size_t rf_fft_scratch(const rf_fft_problem *fft);
void rf_fft_run(const rf_fft_problem *fft, void *scratch);

#endif
