/* Stretches the middle axis of [outer, length, inner] by a whole factor. */
#ifndef RF_KERNELS_COMMON_UPSAMPLE_H
#define RF_KERNELS_COMMON_UPSAMPLE_H

#include "kernels/common/function.h"

typedef struct rf_upsampling {
    unsigned dtype; /* a float */
    bool linear;    /* interpolates between the elements' centres, rather than repeating them */
    bool adjoint;   /* `in` is the long one, and each element goes back to its sources */
    size_t outer, length, inner, factor;
    const void *in;
    void *out;
} rf_upsampling;

/* Place p of the long axis is (1 - share) of element p / factor, and `share` of `neighbour`. */
typedef struct rf_upsample_source {
    size_t own, neighbour;
    double share;
} rf_upsample_source;

RF_GPU_FUNCTION rf_upsample_source rf_upsample_source_of(const rf_upsampling *u, size_t place)
{
    size_t own = place / u->factor;
    double offset = ((double)(place % u->factor) + 0.5) / (double)u->factor - 0.5;
    rf_upsample_source source = { own, own, 0 };
    if (u->linear && (offset < 0 ? own > 0 : offset > 0 && own + 1 < u->length)) {
        source.neighbour = offset < 0 ? own - 1 : own + 1;
        source.share = fabs(offset);
    }
    return source;
}

/* The places [*first, *end) hold all that have a part of element `index`. */
RF_GPU_FUNCTION void rf_upsample_reach(const rf_upsampling *u, size_t index, size_t *first,
                                       size_t *end)
{
    size_t beyond = u->linear ? u->factor / 2 : 0;
    *first = index * u->factor - (index ? beyond : 0);
    *end = (index + 1) * u->factor + (index + 1 < u->length ? beyond : 0);
}

RF_GPU_FUNCTION double rf_upsample_weight(const rf_upsampling *u, size_t place, size_t index)
{
    rf_upsample_source source = rf_upsample_source_of(u, place);
    return source.own == index ? 1 - source.share : source.share;
}

#endif
