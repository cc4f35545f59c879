/* The discrete Fourier transform of one line of any length, in O(n log n) and with no allocation.
 */
#ifndef RF_KERNELS_CPU_FFT_LINE_H
#define RF_KERNELS_CPU_FFT_LINE_H

#include <stddef.h>

/* The tables for one length, which threads may share. */
typedef struct rf_fft_plan {
    size_t length;
    size_t padded;          /* `length` if its prime factors are small, or else a power of 2 */
    double _Complex *roots; /* [padded]: exp(-2 pi i k / padded) */
    double _Complex *chirp, *filter; /* [length] and [padded], if those differ */
} rf_fft_plan;

/* How many numbers the tables take, and how many a line needs to be transformed in. */
size_t rf_fft_table_length(size_t length);
size_t rf_fft_line_length(size_t length);

/* The length is at least 1. Overwrites `line`. */
rf_fft_plan rf_fft_plan_make(size_t length, double _Complex *tables, double _Complex *line);

/* y[k] = sum(x[j] exp(-2 pi i j k / n)), where x starts `line`. Gives y, which lies in it too. */
double _Complex *rf_fft_line(const rf_fft_plan *plan, double _Complex *line);

#endif
