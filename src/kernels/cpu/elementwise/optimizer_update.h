/* Optimizer updates, in place and in one pass, for float32 and float64. Gradient descent,
 * momentum, Adagrad, plain RMSProp and Adam also take complex numbers.
 *
 * Each element's result depends on that element alone, so a tensor may be updated in pieces.
 * Denormal numbers count as zero: decaying state ends up among them, and they are slow. */
#ifndef RF_KERNELS_CPU_ELEMENTWISE_OPTIMIZER_UPDATE_H
#define RF_KERNELS_CPU_ELEMENTWISE_OPTIMIZER_UPDATE_H

#include "rankflow/tensor.h"

#define RF_MAX_SLOTS 3

/* With each rule, its slots: the state that it keeps for every element. */
typedef enum rf_update_rule {
    RF_GRADIENT_DESCENT,
    RF_MOMENTUM,          /* velocity */
    RF_KERAS_MOMENTUM,    /* velocity, which includes the rate */
    RF_ADAGRAD,           /* sum of squares */
    RF_RMS_PROP,          /* mean square, velocity */
    RF_CENTERED_RMS_PROP, /* mean, mean square, velocity */
    RF_ADAM,              /* mean, mean square */
    RF_AMSGRAD,           /* mean, mean square, its maximum */
    RF_FTRL,              /* sum of squares, linear term */
} rf_update_rule;

typedef enum rf_update_scalar {
    RF_UPDATE_RATE,
    RF_UPDATE_MOMENTUM, /* Adam's beta1 */
    RF_UPDATE_RHO,      /* how much of the mean square is kept: Adam's beta2 */
    RF_UPDATE_EPSILON,
    RF_UPDATE_MOMENTUM_POWER, /* Adam: each beta to the power of the step */
    RF_UPDATE_RHO_POWER,
    RF_UPDATE_WEIGHT_DECAY, /* Adam */
    RF_UPDATE_L1,           /* FTRL, as are the rest */
    RF_UPDATE_L2,
    RF_UPDATE_L2_SHRINKAGE,
    RF_UPDATE_RATE_POWER,
    RF_UPDATE_SCALARS
} rf_update_scalar;

typedef struct rf_update {
    rf_update_rule rule;
    rf_dtype dtype;
    void *variable, *slots[RF_MAX_SLOTS];
    const void *gradient;
    double _Complex scalars[RF_UPDATE_SCALARS];
    bool nesterov;
    bool keeps_slots; /* Adagrad: leaves the sum of squares as it is */
} rf_update;

void rf_update_elements(const rf_update *update, size_t count, int threads);

/* Applies row i of the gradient to row indices[i], in the order of i. Rows have `width` elements,
 * and the indices are in range. */
void rf_update_rows(const rf_update *update, const rf_tensor *indices, size_t width, int threads);

#endif
