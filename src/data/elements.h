/* Numbers as files store them, and their conversion to our dtypes. */
#ifndef RF_DATA_ELEMENTS_H
#define RF_DATA_ELEMENTS_H

#include "tensor/tensor.h"

typedef struct rf_element_type {
    char kind; /* as in NumPy: 'b' for bool, 'i', 'u', 'f' or 'c'; 'S' or 'U' for text */
    size_t size;
    bool big_endian;
} rf_element_type;

static inline bool rf_element_is_text(rf_element_type type)
{
    return type.kind == 'S' || type.kind == 'U';
}

/* What a file's header says of the elements that follow it. */
typedef struct rf_array_header {
    rf_element_type type;
    rf_shape shape;
    bool column_major;
} rf_array_header;

static inline int64_t rf_elements_per_row(rf_shape shape)
{
    return rf_shape_count(rf_shape_with_rows(shape, 1));
}

/* The narrowest dtype that holds the type: float32 for float16, int32 for uint16, and int64 for
 * uint32 and uint64. RF_NO_DTYPE if there is none. */
rf_dtype rf_element_dtype(rf_element_type type);

/* NumPy's name for a type that we lack and therefore widen, such as "uint16"; otherwise NULL. */
const char *rf_element_widened_name(rf_element_type type);

/* How this machine stores a dtype. */
rf_element_type rf_element_type_of(rf_dtype dtype);

/* A dtype for the values of both: their own if they agree, and else int64 or float64. */
rf_dtype rf_dtype_for_both(rf_dtype a, rf_dtype b);

/* Converts in place the elements of `type` that lie at the start of the tensor's data. Its dtype is
 * rf_element_dtype(type), a float that holds that, or what rf_dtype_for_both() makes of that.
 *
 * Errors: RF_ERR_TYPE for a uint64 that int64 does not hold. */
rf_status rf_elements_convert(rf_element_type type, const rf_tensor *tensor);

#endif
