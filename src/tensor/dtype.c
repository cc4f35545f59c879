#include <string.h>

#include "tensor/tensor.h"

static const struct {
    const char *name;
    size_t size;
} dtypes[] = {
    [RF_FLOAT32] = { "float32", 4 },     [RF_FLOAT64] = { "float64", 8 },
    [RF_INT8] = { "int8", 1 },           [RF_INT16] = { "int16", 2 },
    [RF_INT32] = { "int32", 4 },         [RF_INT64] = { "int64", 8 },
    [RF_UINT8] = { "uint8", 1 },         [RF_BOOL] = { "bool", 1 },
    [RF_COMPLEX64] = { "complex64", 8 }, [RF_COMPLEX128] = { "complex128", 16 },
};

const char *rf_dtype_name(rf_dtype dtype)
{
    return rf_dtype_in(dtype, RF_ANY_DTYPE) ? dtypes[dtype].name : "invalid";
}

size_t rf_dtype_size(rf_dtype dtype)
{
    return rf_dtype_in(dtype, RF_ANY_DTYPE) ? dtypes[dtype].size : 0;
}

rf_short_text rf_dtypes_text(rf_dtypes set)
{
    rf_short_text out = { "" };
    for (rf_dtypes left = set & RF_ANY_DTYPE; left;) {
        const char *name = dtypes[__builtin_ctz(left)].name;
        left &= left - 1;
        size_t used = strlen(out.text);
        const char *separator = left ? ", " : " or ";
        snprintf(out.text + used, sizeof out.text - used, "%s%s", used ? separator : "", name);
    }
    return out;
}
