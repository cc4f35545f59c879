/* Rounding to bfloat16, against the C library's rounding of a scaled value. */
#include <float.h>
#include <math.h>

#include "kernels/cpu/elementwise/bfloat16.h"
#include "support/test.h"

static float nearest(float x)
{
    if (!isfinite(x))
        return x;
    int exponent;
    frexpf(x, &exponent);
    int last_place = (exponent < FLT_MIN_EXP ? FLT_MIN_EXP : exponent) - 8; /* of 8 binary digits */
    double rounded = ldexp(nearbyint(ldexp(x, -last_place)), last_place);
    return fabs(rounded) > FLT_MAX ? copysignf(INFINITY, x) : (float)rounded;
}

static bool is_same(float a, float b)
{
    return isnan(a) ? isnan(b) : a == b && signbit(a) == signbit(b);
}

/* Each upper half, with the lower halves around a tie and at the ends. Their number is odd, so the
 * vector loops have tails. */
START_TEST(every_value_goes_to_the_nearest_and_ties_to_even)
{
    static const uint32_t lows[] = { 0, 1, 0x7fff, 0x8000, 0x8001, 0xc000, 0xffff };
    enum {
        COUNT = 0x10000 * LENGTH(lows) - 1
    };
    static float in[COUNT], widened[COUNT], rounded[COUNT];
    static uint16_t narrow[COUNT];
    for (uint32_t i = 0; i < COUNT; i++) {
        uint32_t bits = (i + 1) / LENGTH(lows) << 16 | lows[(i + 1) % LENGTH(lows)];
        memcpy(&in[i], &bits, sizeof bits);
    }
    rf_bfloat16_narrow(in, COUNT, narrow);
    rf_bfloat16_widen(narrow, COUNT, widened);
    rf_bfloat16_round(in, COUNT, rounded);
    for (int i = 0; i < COUNT; i++)
        if (!is_same(widened[i], nearest(in[i])) || !is_same(rounded[i], nearest(in[i])))
            ck_abort_msg("%a became %a and %a, not %a", (double)in[i], (double)widened[i],
                         (double)rounded[i], (double)nearest(in[i]));
}
END_TEST

START_TEST(an_unknown_wire_dtype_is_refused)
{
    rf_graph *g;
    ASSERT_OK(rf_graph_create(&g));
    rf_optimizer_set_wire_dtype(rf_optimizer_create(g, "sgd", 1), "float16");
    ASSERT_FAILS(rf_graph_status(g), RF_ERR_ARGUMENT, "\"float16\", expected float32 or bfloat16");
    rf_graph_destroy(g);
}
END_TEST

void test_cases(TCase *cases)
{
    tcase_add_test(cases, every_value_goes_to_the_nearest_and_ties_to_even);
    tcase_add_test(cases, an_unknown_wire_dtype_is_refused);
}
