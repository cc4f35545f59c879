/* Dtypes, shapes, and views of arrays in memory. */
#ifndef RANKFLOW_TENSOR_H
#define RANKFLOW_TENSOR_H

#include <stdio.h>

#include "rankflow/status.h"

/* The numbers are TensorFlow's. A bool is one byte, 0 or 1; a complex is (real, imaginary). A
 * bfloat16 is the upper half of a float32's bits, and a float16 is IEEE 754's binary16. */
typedef enum rf_dtype {
    RF_NO_DTYPE = 0,
    RF_FLOAT32 = 1,
    RF_FLOAT64 = 2,
    RF_INT32 = 3,
    RF_UINT8 = 4,
    RF_INT16 = 5,
    RF_INT8 = 6,
    RF_COMPLEX64 = 8,
    RF_INT64 = 9,
    RF_BOOL = 10,
    RF_BFLOAT16 = 14,
    RF_COMPLEX128 = 18,
    RF_FLOAT16 = 19,
} rf_dtype;

/* "float32" and so on; "invalid" for a number that is no dtype. */
RF_API const char *rf_dtype_name(rf_dtype dtype);

/* Bytes per element; 0 for a number that is no dtype. */
RF_API size_t rf_dtype_size(rf_dtype dtype);

#define RF_MAX_RANK 8
#define RF_UNKNOWN (-1) /* a dimension, or a rank, that is known only when the graph runs */

typedef struct rf_shape {
    int rank;
    int64_t dims[RF_MAX_RANK];
} rf_shape;

#define RF_SHAPE(...) ((rf_shape){ (int)RF_COUNT_OF(int64_t, __VA_ARGS__), { __VA_ARGS__ } })
#define RF_SCALAR ((rf_shape){ 0, { 0 } })
#define RF_ANY_SHAPE ((rf_shape){ RF_UNKNOWN, { 0 } })

/* The number of elements, or RF_UNKNOWN if the shape is not fully known or not valid. */
RF_API int64_t rf_shape_count(rf_shape shape);

/* A dense row-major array. It owns nothing: whoever hands one over says how long `data` lives. */
typedef struct rf_tensor {
    rf_dtype dtype;
    rf_shape shape;
    void *data;
} rf_tensor;

/* A view of the caller's array. The library never writes through a tensor that it is given. */
RF_API rf_tensor rf_tensor_view(rf_dtype dtype, rf_shape shape, const void *data);

/* Element `index`, in row-major order, as a double (a complex's real part). NaN if there is none.
 */
RF_API double rf_tensor_at(const rf_tensor *tensor, int64_t index);

/* Writes the elements in nested brackets, and a newline. A long axis shows only its ends. */
RF_API void rf_tensor_print(const rf_tensor *tensor, FILE *stream);

#endif
