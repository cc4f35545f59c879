#include "data/elements.h"

#include <endian.h>

#define HOST_IS_BIG_ENDIAN (BYTE_ORDER == BIG_ENDIAN)

static const struct {
    char kind;
    unsigned char size;
    rf_dtype dtype;
} types[] = {
    /* A dtype's own type comes before those that widen to it. */
    { 'b', 1, RF_BOOL },        { 'u', 1, RF_UINT8 },   { 'i', 1, RF_INT8 },
    { 'i', 2, RF_INT16 },       { 'i', 4, RF_INT32 },   { 'i', 8, RF_INT64 },
    { 'f', 4, RF_FLOAT32 },     { 'f', 8, RF_FLOAT64 }, { 'c', 8, RF_COMPLEX64 },
    { 'c', 16, RF_COMPLEX128 }, { 'f', 2, RF_FLOAT32 }, { 'u', 2, RF_INT32 },
    { 'u', 4, RF_INT64 },       { 'u', 8, RF_INT64 },
};

rf_dtype rf_element_dtype(rf_element_type type)
{
    for (size_t i = 0; i < RF_LENGTH(types); i++)
        if (types[i].kind == type.kind && types[i].size == type.size)
            return types[i].dtype;
    return RF_NO_DTYPE;
}

const char *rf_element_widened_name(rf_element_type type)
{
    if (type.kind == 'f')
        return type.size == 2 ? "float16" : NULL;
    if (type.kind != 'u' || type.size == 1 || !rf_element_dtype(type))
        return NULL;
    return type.size == 2 ? "uint16" : type.size == 4 ? "uint32" : "uint64";
}

rf_element_type rf_element_type_of(rf_dtype dtype)
{
    size_t i = 0;
    while (i + 1 < RF_LENGTH(types) && types[i].dtype != dtype)
        i++;
    return (rf_element_type){ types[i].kind, types[i].size, HOST_IS_BIG_ENDIAN };
}

rf_dtype rf_dtype_for_both(rf_dtype a, rf_dtype b)
{
    if (a == b)
        return a;
    return rf_dtype_in(a, RF_FLOATS) || rf_dtype_in(b, RF_FLOATS) ? RF_FLOAT64 : RF_INT64;
}

static uint64_t load_bits(rf_element_type type, const uint8_t *bytes)
{
    uint64_t bits = 0;
    for (size_t i = 0; i < type.size; i++)
        bits = bits << 8 | bytes[type.big_endian ? i : type.size - 1 - i];
    return bits;
}

static int64_t integer_from(rf_element_type type, uint64_t bits)
{
    if (type.kind == 'b')
        return bits != 0;
    uint64_t sign = type.kind == 'i' ? (uint64_t)1 << ((8 * type.size - 1) % 64) : 0;
    return (int64_t)((bits ^ sign) - sign);
}

static double real_from(rf_element_type type, uint64_t bits)
{
    if (type.kind != 'f')
        return (double)integer_from(type, bits);
    if (type.size == 2)
        return rf_half_value(RF_FLOAT16, (uint16_t)bits);
    union {
        uint32_t bits;
        float value;
    } narrow = { (uint32_t)bits };
    union {
        uint64_t bits;
        double value;
    } wide = { bits };
    return type.size == 4 ? (double)narrow.value : wide.value;
}

static void store(const rf_tensor *tensor, size_t index, rf_element_type type, uint64_t bits)
{
    switch (tensor->dtype) {
    case RF_FLOAT32:
        ((float *)tensor->data)[index] = (float)real_from(type, bits);
        break;
    case RF_FLOAT64:
        ((double *)tensor->data)[index] = real_from(type, bits);
        break;
    case RF_INT64:
        ((int64_t *)tensor->data)[index] = integer_from(type, bits);
        break;
    case RF_INT32:
        ((int32_t *)tensor->data)[index] = (int32_t)integer_from(type, bits);
        break;
    case RF_INT16:
        ((int16_t *)tensor->data)[index] = (int16_t)integer_from(type, bits);
        break;
    default: /* of one byte */
        ((uint8_t *)tensor->data)[index] = (uint8_t)integer_from(type, bits);
    }
}

rf_status rf_elements_convert(rf_element_type type, const rf_tensor *tensor)
{
    rf_tensor parts;
    if (type.kind == 'c') {
        type = (rf_element_type){ 'f', type.size / 2, type.big_endian };
        parts = (rf_tensor){ rf_element_dtype(type), RF_SHAPE(2 * rf_shape_count(tensor->shape)),
                             tensor->data };
        tensor = &parts;
    }
    rf_element_type own = rf_element_type_of(tensor->dtype);
    if (type.kind == own.kind && type.size == own.size && type.kind != 'b' &&
        (type.big_endian == own.big_endian || type.size == 1))
        return RF_OK;
    /* Going backwards overwrites only what was already read. */
    for (size_t i = rf_tensor_count(tensor); i-- > 0;) {
        uint64_t bits = load_bits(type, (const uint8_t *)tensor->data + i * type.size);
        if (type.kind == 'u' && bits > INT64_MAX)
            return rf_error(RF_ERR_TYPE, "it holds a value beyond the range of int64");
        store(tensor, i, type, bits);
    }
    return RF_OK;
}
