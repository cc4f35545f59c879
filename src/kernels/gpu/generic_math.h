/* Makes exp() and the like work in the type of their arguments, as C++ does by itself. This is for
 * the kernels' .c files: their headers would pass it on to the host's code. */
#ifndef RF_KERNELS_GPU_GENERIC_MATH_H
#define RF_KERNELS_GPU_GENERIC_MATH_H

#ifdef __CUDACC__
#include <math.h>
#else
#include <tgmath.h>
#endif

#endif
