/* What the ops that slide a window over images share: their attributes and their geometry. */
#ifndef RF_OPS_NN_WINDOW_H
#define RF_OPS_NN_WINDOW_H

#include "kernels/cpu/window.h"
#include "ops/nn/image/data_format.h"
#include "rankflow/layers.h"

/* TensorFlow's. A list has an element for each axis, in the format's order, or two for the
 * paddings. One that an op does not have is empty. */
typedef struct rf_window_attrs {
    const char *data_format, *padding;
    rf_int_list ksize, strides, dilations, explicit_paddings;
} rf_window_attrs;

/* Where the lists have axis `axis` of NHWC. */
size_t rf_window_position(const rf_window_attrs *attrs, size_t axis);

#define RF_WINDOW_ATTR_DEFS                                                                     \
    RF_REQUIRED(rf_window_attrs, strides, INTS), RF_REQUIRED(rf_window_attrs, padding, STRING), \
        RF_DEFAULT(rf_window_attrs, data_format, STRING, "NHWC")
#define RF_EXPLICIT_PADDINGS_DEF RF_DEFAULT(rf_window_attrs, explicit_paddings, INTS, NULL, 0)

/* Refuses a shape that cannot have four axes, and otherwise gives it those. */
rf_status rf_shape_of_images(rf_shape shape, const char *name, rf_shape *out);

/* Checks the attributes, and places a window of `height` by `width` taps on the four axes of
 * `images`, which are NHWC. A length that is unknown, or follows from one that is, is RF_UNKNOWN.
 */
rf_status rf_window_place(const rf_window_attrs *attrs, rf_shape images, int64_t height,
                          int64_t width, rf_window *out);

/* ---- For builders ---- */

/* `ksize` is a pooling window's height and width, and NULL for a convolution. */
rf_value rf_window_op(rf_graph *g, const rf_op_def *def, const rf_value *in, size_t n_in,
                      const int64_t *ksize, const rf_window_options *options);

/* A node with the attributes of the one that is being differentiated. */
rf_value rf_window_op_like(rf_graph *g, const rf_grad_args *args, const rf_op_def *def,
                           const rf_value *in, size_t n_in);

/* `images`, known to have four axes. */
rf_value rf_ensure_images(rf_graph *g, rf_value images);

/* The dimensions of x as int32, which is how the gradients' ops take them. */
rf_value rf_sizes_of(rf_graph *g, rf_value x);

#endif
