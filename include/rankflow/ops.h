/* Builders of ordinary nodes. Each has the meaning of TensorFlow's function of the same name.
 * Operands must have one dtype: nothing is converted silently. See graph.h for how builders fail.
 */
#ifndef RANKFLOW_OPS_H
#define RANKFLOW_OPS_H

#include "rankflow/graph.h"

/* A short list of integers: axes, offsets or sizes. Negative axes count from the end. */
typedef struct rf_ints {
    int count;
    int64_t at[RF_MAX_RANK];
} rf_ints;

#define RF_INTS(...) ((rf_ints){ (int)RF_COUNT_OF(int64_t, __VA_ARGS__), { __VA_ARGS__ } })
#define RF_ALL_AXES ((rf_ints){ -1, { 0 } })

/* ---- Sources ---- */

/* An input that each run feeds. `shape` may have unknown parts, and `name` may be NULL. */
RF_API rf_value rf_placeholder(rf_graph *g, const char *name, rf_dtype dtype, rf_shape shape);

/* Copies `tensor`. */
RF_API rf_value rf_constant(rf_graph *g, rf_tensor tensor);

/* Fails if an integer or bool `dtype` cannot hold `value` exactly. */
RF_API rf_value rf_scalar(rf_graph *g, rf_dtype dtype, double value);
RF_API rf_value rf_zeros(rf_graph *g, rf_dtype dtype, rf_shape shape);
RF_API rf_value rf_ones(rf_graph *g, rf_dtype dtype, rf_shape shape);
RF_API rf_value rf_zeros_like(rf_graph *g, rf_value x);
RF_API rf_value rf_ones_like(rf_graph *g, rf_value x);
RF_API rf_value rf_fill(rf_graph *g, rf_shape shape, rf_value scalar);

/* start, start + delta, ... up to but without `limit`. */
RF_API rf_value rf_range(rf_graph *g, rf_dtype dtype, double start, double limit, double delta);

/* `count` evenly spaced points, with both ends. */
RF_API rf_value rf_linspace(rf_graph *g, rf_dtype dtype, double start, double stop, int64_t count);

/* ---- Random numbers. With an op seed or a graph seed, an op gives the same sequence in every
 * new session; with both kinds of seed as in TensorFlow, or an op seed alone, the same values. ----
 */

#define RF_NO_SEED INT64_MIN

/* In [low, high). */
RF_API rf_value rf_random_uniform(rf_graph *g, rf_dtype dtype, rf_shape shape, double low,
                                  double high, int64_t seed);
RF_API rf_value rf_random_normal(rf_graph *g, rf_dtype dtype, rf_shape shape, double mean,
                                 double stddev, int64_t seed);

/* Normal, with values beyond two standard deviations drawn again. */
RF_API rf_value rf_truncated_normal(rf_graph *g, rf_dtype dtype, rf_shape shape, double mean,
                                    double stddev, int64_t seed);

/* ---- Element-wise, with NumPy's broadcasting. Integers wrap on overflow. ---- */

RF_API rf_value rf_add(rf_graph *g, rf_value x, rf_value y);
RF_API rf_value rf_subtract(rf_graph *g, rf_value x, rf_value y);
RF_API rf_value rf_multiply(rf_graph *g, rf_value x, rf_value y);

/* Floats and complex numbers. For integers, use rf_floor_div or cast first. */
RF_API rf_value rf_divide(rf_graph *g, rf_value x, rf_value y);
RF_API rf_value rf_floor_div(rf_graph *g, rf_value x, rf_value y);
RF_API rf_value rf_floor_mod(rf_graph *g, rf_value x, rf_value y);
RF_API rf_value rf_pow(rf_graph *g, rf_value x, rf_value y);
RF_API rf_value rf_maximum(rf_graph *g, rf_value x, rf_value y);
RF_API rf_value rf_minimum(rf_graph *g, rf_value x, rf_value y);
RF_API rf_value rf_squared_difference(rf_graph *g, rf_value x, rf_value y);

/* The sum of values of one shape, taken in order. */
RF_API rf_value rf_add_n(rf_graph *g, const rf_value *values, size_t count);

/* x * factor and x + offset, with the number in x's dtype. */
RF_API rf_value rf_scale(rf_graph *g, rf_value x, double factor);
RF_API rf_value rf_shift(rf_graph *g, rf_value x, double offset);

RF_API rf_value rf_negative(rf_graph *g, rf_value x);
RF_API rf_value rf_abs(rf_graph *g, rf_value x);
RF_API rf_value rf_sign(rf_graph *g, rf_value x);
RF_API rf_value rf_reciprocal(rf_graph *g, rf_value x);
RF_API rf_value rf_square(rf_graph *g, rf_value x);
RF_API rf_value rf_sqrt(rf_graph *g, rf_value x);
RF_API rf_value rf_rsqrt(rf_graph *g, rf_value x);
RF_API rf_value rf_exp(rf_graph *g, rf_value x);
RF_API rf_value rf_log(rf_graph *g, rf_value x);
RF_API rf_value rf_log1p(rf_graph *g, rf_value x);
RF_API rf_value rf_sin(rf_graph *g, rf_value x);
RF_API rf_value rf_cos(rf_graph *g, rf_value x);
RF_API rf_value rf_tan(rf_graph *g, rf_value x);
RF_API rf_value rf_tanh(rf_graph *g, rf_value x);
RF_API rf_value rf_floor(rf_graph *g, rf_value x);
RF_API rf_value rf_ceil(rf_graph *g, rf_value x);

/* Halves go to the even neighbour. */
RF_API rf_value rf_round(rf_graph *g, rf_value x);
RF_API rf_value rf_is_finite(rf_graph *g, rf_value x);
RF_API rf_value rf_cast(rf_graph *g, rf_value x, rf_dtype dtype);

RF_API rf_value rf_complex(rf_graph *g, rf_value real, rf_value imaginary);
RF_API rf_value rf_real(rf_graph *g, rf_value x);
RF_API rf_value rf_imag(rf_graph *g, rf_value x);
RF_API rf_value rf_conj(rf_graph *g, rf_value x);

RF_API rf_value rf_equal(rf_graph *g, rf_value x, rf_value y);
RF_API rf_value rf_not_equal(rf_graph *g, rf_value x, rf_value y);
RF_API rf_value rf_less(rf_graph *g, rf_value x, rf_value y);
RF_API rf_value rf_less_equal(rf_graph *g, rf_value x, rf_value y);
RF_API rf_value rf_greater(rf_graph *g, rf_value x, rf_value y);
RF_API rf_value rf_greater_equal(rf_graph *g, rf_value x, rf_value y);
RF_API rf_value rf_logical_and(rf_graph *g, rf_value x, rf_value y);
RF_API rf_value rf_logical_or(rf_graph *g, rf_value x, rf_value y);
RF_API rf_value rf_logical_not(rf_graph *g, rf_value x);

/* x where `condition` holds, otherwise y. */
RF_API rf_value rf_select(rf_graph *g, rf_value condition, rf_value x, rf_value y);

/* ---- Reductions ---- */

RF_API rf_value rf_reduce_sum(rf_graph *g, rf_value x, rf_ints axes, bool keep_dims);
RF_API rf_value rf_reduce_mean(rf_graph *g, rf_value x, rf_ints axes, bool keep_dims);
RF_API rf_value rf_reduce_prod(rf_graph *g, rf_value x, rf_ints axes, bool keep_dims);
RF_API rf_value rf_reduce_max(rf_graph *g, rf_value x, rf_ints axes, bool keep_dims);
RF_API rf_value rf_reduce_min(rf_graph *g, rf_value x, rf_ints axes, bool keep_dims);
RF_API rf_value rf_reduce_all(rf_graph *g, rf_value x, rf_ints axes, bool keep_dims);
RF_API rf_value rf_reduce_any(rf_graph *g, rf_value x, rf_ints axes, bool keep_dims);

/* Over all axes, to a scalar. */
RF_API rf_value rf_sum(rf_graph *g, rf_value x);
RF_API rf_value rf_mean(rf_graph *g, rf_value x);

/* int64; the first of equal elements. */
RF_API rf_value rf_argmax(rf_graph *g, rf_value x, int axis);
RF_API rf_value rf_argmin(rf_graph *g, rf_value x, int axis);

/* ---- Matrices. Axes before the last two are a batch, and broadcast. ---- */

RF_API rf_value rf_matmul(rf_graph *g, rf_value a, rf_value b);
RF_API rf_value rf_matmul_transposed(rf_graph *g, rf_value a, rf_value b, bool transpose_a,
                                     bool transpose_b);

/* ---- Shapes and rearranging ---- */

/* The same tensor under a name of your choice, or of ours for NULL. */
RF_API rf_value rf_identity(rf_graph *g, const char *name, rf_value x);

/* The dimensions, and their product, as int64. */
RF_API rf_value rf_shape_of(rf_graph *g, rf_value x);
RF_API rf_value rf_size(rf_graph *g, rf_value x);

/* One dimension may be -1. The second form takes the dimensions from an integer vector. */
RF_API rf_value rf_reshape(rf_graph *g, rf_value x, rf_shape shape);
RF_API rf_value rf_reshape_to(rf_graph *g, rf_value x, rf_value shape);
RF_API rf_value rf_broadcast_to(rf_graph *g, rf_value x, rf_value shape);
RF_API rf_value rf_expand_dims(rf_graph *g, rf_value x, int axis);

/* RF_ALL_AXES drops every axis of length 1. */
RF_API rf_value rf_squeeze(rf_graph *g, rf_value x, rf_ints axes);

/* Axis i of the result is axis `order.at[i]` of x. RF_ALL_AXES reverses them. */
RF_API rf_value rf_transpose(rf_graph *g, rf_value x, rf_ints order);

/* A size of -1 reaches to the end of its axis. */
RF_API rf_value rf_slice(rf_graph *g, rf_value x, rf_ints begin, rf_ints size);

/* Pads each axis with zeros. */
RF_API rf_value rf_pad(rf_graph *g, rf_value x, rf_ints before, rf_ints after);
RF_API rf_value rf_concat(rf_graph *g, const rf_value *values, size_t count, int axis);
RF_API rf_value rf_stack(rf_graph *g, const rf_value *values, size_t count, int axis);

/* An index outside the axis is an error when the node runs. */
RF_API rf_value rf_gather(rf_graph *g, rf_value x, rf_value indices, int axis);

/* ---- Networks ---- */

/* Adds a vector along the last axis. */
RF_API rf_value rf_bias_add(rf_graph *g, rf_value x, rf_value bias);
RF_API rf_value rf_relu(rf_graph *g, rf_value x);
RF_API rf_value rf_sigmoid(rf_graph *g, rf_value x);

/* Along the last axis. */
RF_API rf_value rf_softmax(rf_graph *g, rf_value logits);
RF_API rf_value rf_log_softmax(rf_graph *g, rf_value logits);

/* One loss per row of `logits` [batch, classes]. `labels` is int32 or int64 class ids [batch], or
 * probabilities of the logits' shape and dtype. */
RF_API rf_value rf_softmax_cross_entropy(rf_graph *g, rf_value logits, rf_value labels);

/* One loss per element. `labels` has the logits' shape and dtype. */
RF_API rf_value rf_sigmoid_cross_entropy(rf_graph *g, rf_value logits, rf_value labels);

/* ---- Control ---- */

/* A node that runs all of `values`. */
RF_API rf_value rf_group(rf_graph *g, const rf_value *values, size_t count);

/* ---- Across workers. Every worker must run the node, built under the same name, and each gets
 * the same result. Terms are added on a server, in pairs by worker number. ---- */

RF_API rf_value rf_replica_sum(rf_graph *g, rf_value x);

/* The mean of a float tensor, weighted by a scalar such as each worker's number of examples. A
 * worker with weight 0 is left out, even if its x is NaN. */
RF_API rf_value rf_replica_mean(rf_graph *g, rf_value x, rf_value weight);

/* Every worker's x, joined along the first axis in worker order; a scalar is one row. All have one
 * shape. `workers` is rf_cluster_workers(), which the graph needs for the result's shape. */
RF_API rf_value rf_replica_all_gather(rf_graph *g, rf_value x, int workers);

/* Worker `root`'s x. The others give an x of its dtype and shape, which travels but is not used. */
RF_API rf_value rf_replica_broadcast(rf_graph *g, rf_value x, int root);

#endif
