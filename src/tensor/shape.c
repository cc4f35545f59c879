#include <inttypes.h>

#include "tensor/tensor.h"

/* Leaves room for the widest dtype, and for sums of many tensors' sizes. */
#define MAX_ELEMENTS ((int64_t)1 << 48)

static bool is_valid(rf_shape shape)
{
    if (shape.rank < RF_UNKNOWN || shape.rank > RF_MAX_RANK)
        return false;
    int64_t product = 1; /* ignores zeros, so that no product of some of the axes overflows */
    for (int i = 0; i < shape.rank; i++) {
        if (shape.dims[i] < RF_UNKNOWN ||
            __builtin_mul_overflow(product, RF_MAX(shape.dims[i], 1), &product))
            return false;
    }
    return product <= MAX_ELEMENTS;
}

rf_status rf_shape_check(rf_shape shape)
{
    if (shape.rank < RF_UNKNOWN || shape.rank > RF_MAX_RANK)
        return rf_error(RF_ERR_SHAPE, "a shape has %d axes; the limit is %d", shape.rank,
                        RF_MAX_RANK);
    if (!is_valid(shape))
        return rf_error(RF_ERR_SHAPE, "the shape %s has a negative size or over 2^48 elements",
                        rf_shape_text(shape).text);
    return RF_OK;
}

int64_t rf_shape_count(rf_shape shape)
{
    if (shape.rank == RF_UNKNOWN || !is_valid(shape))
        return RF_UNKNOWN;
    int64_t count = 1;
    for (int i = 0; i < shape.rank; i++) {
        if (shape.dims[i] == RF_UNKNOWN)
            return RF_UNKNOWN;
        count *= shape.dims[i];
    }
    return count;
}

rf_short_text rf_shape_text(rf_shape shape)
{
    if (shape.rank < 0 || shape.rank > RF_MAX_RANK)
        return (rf_short_text){ "[...]" };
    rf_short_text out = { "[" };
    size_t used = 1;
    for (int i = 0; i < shape.rank; i++) {
        char *end = out.text + used;
        size_t room = sizeof out.text - used;
        const char *comma = i ? "," : "";
        used += (size_t)(shape.dims[i] == RF_UNKNOWN
                             ? snprintf(end, room, "%s?", comma)
                             : snprintf(end, room, "%s%" PRId64, comma, shape.dims[i]));
    }
    out.text[used] = ']';
    return out;
}

bool rf_shape_equal(rf_shape a, rf_shape b)
{
    if (a.rank != b.rank)
        return false;
    for (int i = 0; i < a.rank; i++)
        if (a.dims[i] != b.dims[i])
            return false;
    return true;
}

rf_shape rf_shape_common(rf_shape a, rf_shape b)
{
    if (a.rank != b.rank)
        return RF_ANY_SHAPE;
    for (int i = 0; i < a.rank; i++)
        a.dims[i] = a.dims[i] == b.dims[i] ? a.dims[i] : RF_UNKNOWN;
    return a;
}

bool rf_shape_merge(rf_shape a, rf_shape b, rf_shape *merged)
{
    if (a.rank != RF_UNKNOWN && b.rank != RF_UNKNOWN && a.rank != b.rank)
        return false;
    rf_shape both = a.rank == RF_UNKNOWN ? b : a;
    for (int i = 0; i < b.rank; i++) {
        if (both.dims[i] == RF_UNKNOWN)
            both.dims[i] = b.dims[i];
        else if (b.dims[i] != RF_UNKNOWN && b.dims[i] != both.dims[i])
            return false;
    }
    if (merged)
        *merged = both;
    return true;
}

int64_t rf_shape_rows(rf_shape shape)
{
    return shape.rank ? shape.dims[0] : 1;
}

rf_shape rf_shape_with_rows(rf_shape shape, int64_t rows)
{
    if (shape.rank)
        shape.dims[0] = rows;
    return shape;
}
