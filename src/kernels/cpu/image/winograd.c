/* Along one axis the points are 0, then pairs +a and -a, and last infinity. A pair shares its sums
 * over the even and the odd coefficients. With all loops unrolled, the tables become constants. */
#include "kernels/cpu/image/winograd.h"

#include "kernels/cpu/lanes.h"
#include "kernels/cpu/vectorize.h"

#define MAX_SIDE 8
#define MAX_PAIRS 3

typedef struct {
    int taps, side, pairs;
    float powers[MAX_PAIRS][5]; /* of each a */
    /* Polynomials in z = x^2, lowest coefficient first: the product of (z - a^2) over all pairs,
     * and over all pairs but one. */
    float all[MAX_PAIRS + 1], others[MAX_PAIRS][MAX_PAIRS];
    /* Lagrange's weights: 1 / all(0) for the point 0, and 1 / (2 a^2 others(a^2)) for a pair. */
    float zero_weight, weights[MAX_PAIRS];
} scheme;

/* These points round half as much as the usual 1 and 2. */
static const scheme three_taps = {
    .taps = 3,
    .side = 6,
    .pairs = 2,
    .powers = { { 1, 0.75F, 0.5625F, 0.421875F }, { 1, 1.5F, 2.25F, 3.375F } },
    .all = { 1.265625F, -2.8125F, 1 },
    .others = { { -2.25F, 1 }, { -0.5625F, 1 } },
    .zero_weight = 64.0F / 81,
    .weights = { -128.0F / 243, 32.0F / 243 },
};

static const scheme five_taps = {
    .taps = 5,
    .side = 8,
    .pairs = 3,
    .powers = { { 1, 1, 1, 1, 1 }, { 1, 2, 4, 8, 16 }, { 1, 0.5F, 0.25F, 0.125F, 0.0625F } },
    .all = { -1, 5.25F, -5.25F, 1 },
    .others = { { 1, -4.25F, 1 }, { 0.25F, -1.25F, 1 }, { 4, -5, 1 } },
    .zero_weight = -1,
    .weights = { -2.0F / 9, 1.0F / 90, 32.0F / 45 },
};

#define NAMED(name) name##_narrow
#define TARGET RF_VECTORIZED
#define LANES RF_LANES
#include "kernels/cpu/image/winograd_vectors.h"

#define NAMED(name) name##_wide
#define TARGET RF_WIDE
#define LANES RF_WIDE_LANES
#include "kernels/cpu/image/winograd_vectors.h"

void rf_winograd_transform(rf_winograd_step step, int64_t taps, int64_t channels,
                           const rf_winograd_square *from, const rf_winograd_square *to)
{
    if (channels >= RF_WIDE_LANES && rf_has_wide_lanes())
        transform_either_wide(step, taps, channels, from, to);
    else
        transform_either_narrow(step, taps, channels, from, to);
}
