/* The optimizers' rules, and the scalars that they take. */
#ifndef RF_KERNELS_COMMON_UPDATE_RULE_H
#define RF_KERNELS_COMMON_UPDATE_RULE_H

#define RF_MAX_SLOTS 3

/* Row-wise Adagrad adds element i's square to sum i modulo this, and then adds up those sums. */
#define RF_ROWWISE_LANES 8

/* With each rule, its slots: the state that it keeps for every element. */
typedef enum rf_update_rule {
    RF_GRADIENT_DESCENT,
    RF_MOMENTUM,          /* velocity */
    RF_KERAS_MOMENTUM,    /* velocity, which includes the rate */
    RF_ADAGRAD,           /* sum of squares */
    RF_ROWWISE_ADAGRAD,   /* sum of mean squares, for each row; only for updates by rows */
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

#endif
