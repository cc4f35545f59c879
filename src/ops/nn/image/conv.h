/* The ops of a convolutional layer, which the compiler fuses. */
#ifndef RF_OPS_NN_CONV_H
#define RF_OPS_NN_CONV_H

#include "kernels/cpu/image/conv.h"
#include "ops/nn/image/window.h"

/* Conv2DBackpropInput, Conv2DBackpropFilter and Conv2D, by what they make. */
const rf_op_def *rf_op_conv2d(rf_conv_role result);

extern const rf_op_def rf_op_max_pool, rf_op_max_pool_grad, rf_op_bias_add_grad;

/* The convolution of such an op, or of a depthwise one, whose shape rule has accepted the shapes.
 */
rf_conv rf_conv_of(const rf_window_attrs *attrs, rf_conv_role result,
                   const rf_tensor tensors[RF_CONV_ROLES], bool depthwise);
rf_conv rf_conv_of_args(const rf_kernel_args *args); /* with the channels last */

/* ---- For plans, on float32 and NHWC, with exactly the bits of the ops that they replace ----
 *
 * The attribute `pool` holds the height and width of the unpooled images, of a window that
 * rf_argmax_pool_suit(), and of the pooled images. */

#define RF_POOL_NUMBERS 6

/* Conv2D, then BiasAdd if there is a third input, Relu if `relu`, and MaxPool if `pool`. With that,
 * a second output holds the argmax. */
extern const rf_op_def rf_op_conv_layer;

/* The same without the convolution and the bias. */
extern const rf_op_def rf_op_pool_layer;

/* MaxPoolGrad and ReluGrad, from the pooled images' gradient and the argmax. */
extern const rf_op_def rf_op_unpool;

/* The two backprops and BiasAddGrad of what that gives, with its inputs for their `out_backprop`.
 */
extern const rf_op_def rf_op_pooled_backprop_input, rf_op_pooled_backprop_filter,
    rf_op_pooled_bias_grad;

#endif
