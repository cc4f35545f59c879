/* GELU, which is x times the chance that a unit normal is below x, and its relatives. The formulas
 * are for use where `element` is the type of x. */
#ifndef RF_KERNELS_COMMON_GELU_H
#define RF_KERNELS_COMMON_GELU_H

#define RF_NORMAL_PEAK 0.39894228040143267794 /* 1 / sqrt(2 pi) */
#define RF_GELU_SLOPE(x, chance, exp) \
    ((chance) + (x) * (element)RF_NORMAL_PEAK * exp((element)-0.5 * ((x) * (x))))

/* Its approximation by tanh is x * sigmoid(x * (LINEAR + CUBIC * x^2)). */
#define RF_GELU_LINEAR (4 * RF_NORMAL_PEAK)
#define RF_GELU_CUBIC (0.044715 * RF_GELU_LINEAR)
#define RF_GELU_LOGIT(x) ((x) * ((element)RF_GELU_LINEAR + (element)RF_GELU_CUBIC * ((x) * (x))))
#define RF_GELU_LOGIT_SLOPE(x) \
    ((element)RF_GELU_LINEAR + (element)(3 * RF_GELU_CUBIC) * ((x) * (x)))

/* The derivative of x * gate, where the gate is the sigmoid of a logit. */
#define RF_GATED_SLOPE(x, gate, logit_slope) ((gate) + (gate) * (1 - (gate)) * (x) * (logit_slope))

#endif
