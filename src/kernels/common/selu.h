/* The constants of the scaled exponential linear unit. */
#ifndef RF_KERNELS_COMMON_SELU_H
#define RF_KERNELS_COMMON_SELU_H

#define RF_SELU_SCALE 1.0507009873554804934
#define RF_SELU_DEPTH 1.7580993408473768599 /* the scale times alpha: how far below 0 it can go */

#endif
