/* Which elements StridedSlice and its kin take, for the kernels of every device. */
#ifndef RF_OPS_ARRAY_STRIDED_SLICE_H
#define RF_OPS_ARRAY_STRIDED_SLICE_H

#include "graph/op.h"
#include "kernels/cpu/copy.h"

typedef struct rf_subarray {
    rf_strided view;
    rf_shape shape;
} rf_subarray;

/* What the subscripts of a StridedSlice or a StridedSliceGrad pick from `whole`. */
rf_status rf_strided_slice_of(const rf_kernel_args *args, const rf_tensor *whole, rf_subarray *out);

/* The same for a StridedSliceAssign, and its value in the shape of that. */
rf_status rf_assignment_of(const rf_kernel_args *args, const rf_tensor *whole, rf_subarray *to,
                           rf_strided *from);

/* A value as large as the variable may be that variable, so the kernel first copies it to scratch.
 */
size_t rf_assignment_scratch_bytes(const rf_kernel_args *args);

/* The input of a ReverseV2, in the order of its output. */
rf_status rf_reversal_of(const rf_kernel_args *args, rf_subarray *out);

#endif
