#include "ops/math/bitwise.h"

#include "kernels/cpu/elementwise/loop_body.h"
#include "ops/math/elementwise.h"

static void loop_xor(const rf_loop_args *args)
{
    RF_BINARY(INTEGERS, element, x ^ y);
}

RF_BINARY_OP(rf_bitwise_xor, RF_INTEGERS, .name = "BitwiseXor", .symbol = "xor",
             RF_ELEMENTWISE(loop_xor, rf_infer_broadcast))
