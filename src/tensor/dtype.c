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
    [RF_BFLOAT16] = { "bfloat16", 2 },   [RF_FLOAT16] = { "float16", 2 },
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

rf_status rf_precision_find(const char *name, rf_precision *out)
{
    static const char *const names[] = { RF_PRECISION_NAMES };
    for (size_t i = 0; i < RF_LENGTH(names); i++) {
        *out = (rf_precision)i;
        if (!name || strcmp(name, names[i]) == 0)
            return RF_OK;
    }
    return rf_error(RF_ERR_ARGUMENT, "the precision is \"%s\", expected float32, tf32 or bfloat16",
                    name);
}

float rf_half_value(rf_dtype dtype, uint16_t bits)
{
    union {
        uint32_t bits;
        float value;
    } wide = { (uint32_t)bits << 16 };
    if (dtype == RF_BFLOAT16)
        return wide.value;
    uint32_t sign = wide.bits & 0x80000000U, magnitude = bits & 0x7fffU;
    if (magnitude < 0x400) /* a denormal, which is a normal float32 */
        wide.value = (float)magnitude * 0x1p-24F;
    else if (magnitude < 0x7c00)
        wide.bits = (magnitude << 13) + ((127U - 15) << 23); /* the biases of the exponents */
    else
        wide.bits = magnitude << 13 | 0x7f800000;
    wide.bits |= sign;
    return wide.value;
}
