/* Builders for convolutional and recurrent networks. They work on float32 and float64, have
 * gradients, and fail as other builders do. Images are [batch, height, width, channels], and pairs
 * of numbers are { along the height, along the width }. */
#ifndef RANKFLOW_LAYERS_H
#define RANKFLOW_LAYERS_H

#include "rankflow/variables.h"

/* ---- Sliding windows ---- */

typedef enum rf_padding {
    RF_PAD_VALID = 0,    /* none */
    RF_PAD_SAME = 1,     /* enough for ceil(length / stride) outputs; an odd pixel goes after */
    RF_PAD_EXPLICIT = 2, /* `before` and `after`; not for rf_avg_pool() */
} rf_padding;

typedef struct rf_window_options {
    size_t struct_size;
    int64_t strides[2];   /* default: 1 for a convolution, the window's size for pooling */
    int64_t dilations[2]; /* for a convolution; default 1 */
    int64_t before[2], after[2];
    rf_padding padding;
} rf_window_options;

/* `filter` is [height, width, input channels, output channels]. */
RF_API rf_value rf_conv2d(rf_graph *g, rf_value images, rf_value filter,
                          const rf_window_options *options);

/* Filters each channel by itself. `filter` is [height, width, channels, n], and the result has n
 * channels in a row for each of the images'. */
RF_API rf_value rf_depthwise_conv2d(rf_graph *g, rf_value images, rf_value filter,
                                    const rf_window_options *options);

/* The adjoint of rf_conv2d(), so `filter` is [height, width, output channels, input channels]. With
 * e the length that the window covers, a length n becomes (n - 1) * stride + max(e, stride) if
 * valid, n * stride if same, and (n - 1) * stride + e - before - after if explicit. */
RF_API rf_value rf_conv2d_transpose(rf_graph *g, rf_value images, rf_value filter,
                                    const rf_window_options *options);

/* Along x [batch, length, channels], with `filter` [taps, input channels, output channels] and the
 * first number of each pair. It is causal with an explicit `before` of (taps - 1) * dilation. */
RF_API rf_value rf_conv1d(rf_graph *g, rf_value x, rf_value filter,
                          const rf_window_options *options);

/* Stretches the axes after the batch, one for each factor. It repeats each element or, if `linear`,
 * interpolates between their centres. */
RF_API rf_value rf_upsample(rf_graph *g, rf_value x, rf_ints factors, bool linear);

/* Padding never wins a maximum, and does not count toward a mean. The first of equal maxima gets
 * the gradient. */
RF_API rf_value rf_max_pool(rf_graph *g, rf_value images, int64_t height, int64_t width,
                            const rf_window_options *options);
RF_API rf_value rf_avg_pool(rf_graph *g, rf_value images, int64_t height, int64_t width,
                            const rf_window_options *options);

/* [batch, channels]. */
RF_API rf_value rf_global_avg_pool(rf_graph *g, rf_value images);

/* ---- Recurrent layers, over x [batch, length, width] of any length. The state starts as zeros.
 * The variables are Keras's: `kernel` is [width, gates * units], and `recurrent_kernel` is [units,
 * gates * units]. `bias` may be RF_NONE. ---- */

typedef struct rf_recurrent_options {
    size_t struct_size;
    /* bool [batch, length]. The state passes unchanged over a place where this is false, and x must
     * be finite there. */
    rf_value mask;
    bool reverse; /* starts at the end; the places of the result stay in x's order */
    /* Gives the state after each place, [batch, length, units]; the default is the final one. */
    bool return_sequences;
} rf_recurrent_options;

/* The gates are input, forget, candidate and output. `bias` is [4 * units]. */
RF_API rf_value rf_lstm(rf_graph *g, rf_value x, rf_value kernel, rf_value recurrent_kernel,
                        rf_value bias, const rf_recurrent_options *options);

/* The gates are update, reset and candidate. The reset comes after the product, so `bias` is
 * [2, 3 * units]: a row for each kernel. */
RF_API rf_value rf_gru(rf_graph *g, rf_value x, rf_value kernel, rf_value recurrent_kernel,
                       rf_value bias, const rf_recurrent_options *options);

/* ---- Normalisation: (x - mean) / sqrt(variance + epsilon) * scale + offset. x has two or more
 * axes, and the other tensors are vectors as long as its last. ---- */

RF_API rf_value rf_batch_norm(rf_graph *g, rf_value x, rf_value scale, rf_value offset,
                              rf_value mean, rf_value variance, double epsilon);

/* With x's own statistics, over all axes but the last. Unless they are NULL, sets *mean and
 * *variance to estimates for rf_batch_norm(): the variance is the unbiased one, both are NaN for an
 * empty batch, and neither has a gradient. */
RF_API rf_value rf_batch_norm_training(rf_graph *g, rf_value x, rf_value scale, rf_value offset,
                                       double epsilon, rf_value *mean, rf_value *variance);

/* With the statistics of each run along the last axis. */
RF_API rf_value rf_layer_norm(rf_graph *g, rf_value x, rf_value scale, rf_value offset,
                              double epsilon);

/* variable -= (variable - value) * (1 - momentum), which yields the variable's new value.
 *
 * If `examples` is a scalar, every worker must run the node: it takes the mean of their values,
 * weighted as by rf_replica_mean(), and is applied once. With RF_NONE, each worker's value is
 * applied as it arrives. */
RF_API rf_value rf_assign_moving_average(rf_graph *g, rf_value variable, rf_value value,
                                         double momentum, rf_value examples);

/* ---- Noise that follows from `seed` alone, an int32 or int64 tensor of shape [2]. Make it from
 * the step and the worker, and a resumed run draws what the first one would have. ---- */

/* Zeroes each element with the probability `rate`, and divides the rest by 1 - rate. */
RF_API rf_value rf_dropout(rf_graph *g, rf_value x, double rate, rf_value seed);

/* Turns each image upside down, and mirrors it left to right, each with a probability of 1/2 if it
 * is asked for. */
RF_API rf_value rf_random_flip(rf_graph *g, rf_value images, bool vertical, bool horizontal,
                               rf_value seed);

/* What lies beyond the edges of the pixels a b c d. */
typedef enum rf_fill_mode {
    RF_FILL_REFLECT = 0,  /* b a | a b c d | d c */
    RF_FILL_CONSTANT = 1, /* k k | a b c d | k k */
    RF_FILL_NEAREST = 2,  /* a a | a b c d | d d */
    RF_FILL_WRAP = 3,     /* c d | a b c d | a b */
} rf_fill_mode;

typedef struct rf_translation_options {
    size_t struct_size;
    double low[2], high[2]; /* in pixels; positive is down and to the right */
    double fill_value;      /* k */
    rf_fill_mode fill_mode;
    bool whole_pixels; /* rounds each shift; the default is bilinear interpolation */
} rf_translation_options;

/* Shifts each image by its own distance, uniform between `low` and `high`. */
RF_API rf_value rf_random_translation(rf_graph *g, rf_value images, rf_value seed,
                                      const rf_translation_options *options);

#endif
