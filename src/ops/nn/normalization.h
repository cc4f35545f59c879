/* What the norms check alike, and batch norm over a batch that the workers share. */
#ifndef RF_OPS_NN_NORMALIZATION_H
#define RF_OPS_NN_NORMALIZATION_H

#include "graph/graph.h"

rf_status rf_check_epsilon(double epsilon);

/* Refuses a vector that is not as long as the last axis of x, and completes the shape of x. */
rf_status rf_match_channels(const rf_tensor *vector, const char *name, rf_tensor *x);

/* As rf_batch_norm_training(), with the statistics of all workers' x together. Every worker must
 * run it, and its gradient. `examples` is the scalar by which the optimizer weighs this worker. */
rf_value rf_sync_batch_norm_training(rf_graph *g, rf_value x, rf_value scale, rf_value offset,
                                     double epsilon, rf_value examples, rf_value *mean,
                                     rf_value *variance);

/* Whether it is a FusedBatchNorm, of any version, that uses its batch's own statistics. */
bool rf_node_is_training_batch_norm(const rf_node *node);

/* The synchronous form of such a node, on the inputs `in`. It has the same first five outputs. */
rf_value rf_sync_batch_norm_like(rf_graph *g, const rf_node *fused, const rf_value *in,
                                 rf_value examples);

/* For plans: the op that does the work of a node of float32 with its channels last, and that of a
 * rectifier after it. NULL for any other node. It takes the attribute `rectifier` too.
 *
 * Forward, a last input may be a shortcut, to add before the rectifier, and the output
 * RF_NORM_COEFFICIENTS is new. Backward, dy is the gradient of the rectifier's result, and the last
 * input is those coefficients, in the place of reserve_space_3 if there is one. */
const rf_op_def *rf_rectified_norm(const rf_node *node);
const rf_op_def *rf_rectified_norm_gradient(const rf_node *node);

enum {
    RF_NORM_USED_MEAN = 3, /* both an output of a norm and an input of its gradient */
    RF_NORM_COEFFICIENTS = 6
};

#endif
