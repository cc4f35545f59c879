/* Optimizer updates, in place and in one pass, for float32 and float64.
 *
 * Each element's result depends on that element alone, so a tensor may be updated in pieces.
 * Denormal numbers count as zero: decaying state ends up among them, and they are slow. */
#ifndef RF_KERNELS_UPDATE_H
#define RF_KERNELS_UPDATE_H

#include "rankflow/tensor.h"

typedef struct rf_update {
    rf_dtype dtype;
    size_t count;
    void *variable;
    void *state[2]; /* momentum: the velocity; Adam: the first and second moments */
    const void *gradient;

    double rate;
    double momentum;                 /* Adam's beta1 */
    double beta2, epsilon;           /* Adam only */
    double beta1_power, beta2_power; /* Adam only: each beta to the power of the step */
    bool nesterov;
} rf_update;

void rf_update_gradient_descent(const rf_update *update, int threads);
void rf_update_momentum(const rf_update *update, int threads);
void rf_update_adam(const rf_update *update, int threads);

#endif
