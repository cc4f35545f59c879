/* Dtypes, shapes and tensors, beyond what the public header offers. */
#ifndef RF_TENSOR_TENSOR_H
#define RF_TENSOR_TENSOR_H

#include "base/memory.h"
#include "base/text.h"
#include "rankflow/tensor.h"

/* Sets of dtypes, as bit masks. */
typedef uint32_t rf_dtypes;
#define RF_ONLY(dtype) ((rf_dtypes)1 << (dtype))
#define RF_FLOATS (RF_ONLY(RF_FLOAT32) | RF_ONLY(RF_FLOAT64))
#define RF_COMPLEXES (RF_ONLY(RF_COMPLEX64) | RF_ONLY(RF_COMPLEX128))
#define RF_INDICES (RF_ONLY(RF_INT32) | RF_ONLY(RF_INT64))
#define RF_INTEGERS (RF_INDICES | RF_ONLY(RF_INT8) | RF_ONLY(RF_INT16) | RF_ONLY(RF_UINT8))
#define RF_REALS (RF_FLOATS | RF_INTEGERS)
#define RF_INEXACT (RF_FLOATS | RF_COMPLEXES)
#define RF_NUMBERS (RF_REALS | RF_COMPLEXES)
#define RF_C_DTYPES (RF_NUMBERS | RF_ONLY(RF_BOOL)) /* those that C can compute with */

/* Kernels only move and cast these. Arithmetic on them is done in float32: see graph/widen.h. */
#define RF_HALVES (RF_ONLY(RF_BFLOAT16) | RF_ONLY(RF_FLOAT16))
#define RF_ANY_FLOATS (RF_FLOATS | RF_HALVES)
#define RF_ANY_DTYPE (RF_C_DTYPES | RF_HALVES)

static inline bool rf_dtype_in(rf_dtype dtype, rf_dtypes set)
{
    return (unsigned)dtype < 32 && (RF_ONLY(dtype) & set);
}

/* To what a product may round its float32 operands. Its sums and its result stay float32. */
typedef enum rf_precision {
    RF_PRECISION_FLOAT32,
    RF_PRECISION_TF32,
    RF_PRECISION_BFLOAT16,
} rf_precision;

/* Their names, in that order. */
#define RF_PRECISION_NAMES "float32", "tf32", "bfloat16"

/* NULL means float32. Errors: RF_ERR_ARGUMENT. */
rf_status rf_precision_find(const char *name, rf_precision *out);

/* The number that has these bits, in one of RF_HALVES. */
float rf_half_value(rf_dtype dtype, uint16_t bits);

/* "float32 or float64". */
rf_short_text rf_dtypes_text(rf_dtypes set);

/* "[?,784]", "[]" for a scalar, "[...]" for an unknown rank. */
rf_short_text rf_shape_text(rf_shape shape);

/* Refuses a rank or a dimension out of range, and a size in bytes that could overflow. */
rf_status rf_shape_check(rf_shape shape);

static inline bool rf_shape_is_known(rf_shape shape)
{
    return rf_shape_count(shape) != RF_UNKNOWN;
}

/* Unknown parts equal only unknown parts. */
bool rf_shape_equal(rf_shape a, rf_shape b);

/* Whether one tensor could have both shapes. If so, `merged` (or NULL) gets what either knows. */
bool rf_shape_merge(rf_shape a, rf_shape b, rf_shape *merged);

/* What is known of a tensor that has one shape or the other. */
rf_shape rf_shape_common(rf_shape a, rf_shape b);

/* Variables are cut along their first axis; a scalar counts as one row. The shape is known. */
int64_t rf_shape_rows(rf_shape shape);
rf_shape rf_shape_with_rows(rf_shape shape, int64_t rows);

/* A run of rows. */
typedef struct rf_rows {
    int64_t first, count;
} rf_rows;

/* The rows first, first + stride, and so on. */
typedef struct rf_strided_rows {
    int64_t first, count, stride;
} rf_strided_rows;

/* The rest take a fully known shape. */
size_t rf_tensor_count(const rf_tensor *tensor);
size_t rf_tensor_bytes(const rf_tensor *tensor);
size_t rf_tensor_row_bytes(const rf_tensor *tensor);

/* Refuses a user's tensor with a bad dtype, a shape that is not fully known, or no data. */
rf_status rf_tensor_check(const rf_tensor *tensor);

/* Element `index` of an integer or bool tensor. */
int64_t rf_tensor_int(const rf_tensor *tensor, size_t index);

/* The index of the first NaN or infinity, or -1. */
int64_t rf_tensor_find_non_finite(const rf_tensor *tensor);

/* RF_ERR_NUMERIC, which says what that element is and where. */
rf_status rf_tensor_check_finite(const rf_tensor *tensor);

/* A copy whose data lives in `pool`. */
rf_status rf_tensor_copy(rf_pool *pool, const rf_tensor *tensor, rf_tensor *out);

/* Writes one element, in few digits. */
void rf_tensor_write_element(const rf_tensor *tensor, size_t index, FILE *stream);

#endif
