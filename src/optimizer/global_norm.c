/* The norm of many tensors, with the same bits wherever their rows are cut.
 *
 * Each row's squares are summed in double. The rows' sums are then added exactly, as one
 * fixed-point number that spans every double, so their order and grouping cannot matter. Its 32-bit
 * digits are kept in int64s and never carried, which makes adding two such numbers a plain integer
 * sum. */
#include <math.h>
#include <string.h>

#include "kernels/cpu/dtypes.h"
#include "ops/replica/sparse_gradient.h"
#include "rankflow/ops.h"

#define DIGIT_BITS 32
#define N_DIGITS 66           /* 2,046 exponents, and 53 bits at the last */
#define LOWEST_POWER (-1075)  /* of two, that digit 0 counts */
#define N_NON_FINITE N_DIGITS /* the place, after the digits, that counts rows left out */
#define SUM_SHAPE RF_SHAPE(N_DIGITS + 1)
#define LANES 8

/* ---- RfSquareSum ---- */

static void add_exactly(int64_t *digits, double value)
{
    if (!isfinite(value)) {
        digits[N_NON_FINITE]++;
        return;
    }
    uint64_t bits, one = (uint64_t)1 << 52;
    memcpy(&bits, &value, sizeof bits);
    uint64_t exponent = bits / one, mantissa = bits % one + (exponent ? one : 0);
    uint64_t place = RF_MAX(exponent, 1), shift = place % DIGIT_BITS;
    uint64_t upper = mantissa >> (DIGIT_BITS - shift);
    digits += place / DIGIT_BITS;
    digits[0] += (uint32_t)(mantissa << shift);
    digits[1] += (uint32_t)upper;
    digits[2] += (int64_t)(upper >> DIGIT_BITS);
}

static double row_squares(rf_dtype dtype, const void *row, size_t width)
{
    double lanes[LANES] = { 0 }, sum = 0;
    RF_FOR_FLOATS(dtype, {
        const element *x = row;
        size_t i = 0;
        for (; i + LANES <= width; i += LANES)
            for (size_t lane = 0; lane < LANES; lane++)
                lanes[lane] += (double)x[i + lane] * x[i + lane];
        for (; i < width; i++)
            sum += (double)x[i] * x[i];
    });
    for (size_t lane = 0; lane < LANES; lane++)
        sum += lanes[lane];
    return sum;
}

static rf_status infer_square_sum(const rf_infer_args *args)
{
    args->out[0] = (rf_tensor){ RF_INT64, SUM_SHAPE, NULL };
    return RF_OK;
}

static rf_status compute_square_sum(const rf_kernel_args *args)
{
    const rf_tensor *x = &args->in[0];
    size_t bytes = rf_tensor_row_bytes(x), width = bytes / rf_dtype_size(x->dtype);
    size_t rows = bytes ? (size_t)rf_shape_rows(x->shape) : 0;
    int64_t *digits = memset(args->out[0].data, 0, rf_tensor_bytes(&args->out[0]));
    for (size_t i = 0; i < rows; i++)
        add_exactly(digits, row_squares(x->dtype, (const char *)x->data + i * bytes, width));
    return RF_OK;
}

static const rf_op_def op_square_sum = {
    .name = "RfSquareSum",
    .label = "square_sum",
    .symbol = "square_sum",
    .inputs = { { "x", "T", RF_FLOATS, 0 } },
    .n_outputs = 1,
    .flags = RF_OP_ADDITIVE | RF_OP_ANY_LENGTH,
    .infer = infer_square_sum,
    .compute = compute_square_sum,
};
RF_REGISTER_OP(op_square_sum)

/* ---- RfRootOfSum ---- */

static rf_status infer_root(const rf_infer_args *args)
{
    if (!rf_shape_equal(args->in[0].shape, SUM_SHAPE))
        return rf_error(RF_ERR_SHAPE, "sum has shape %s, expected %s",
                        rf_shape_text(args->in[0].shape).text, rf_shape_text(SUM_SHAPE).text);
    args->out[0] = (rf_tensor){ RF_FLOAT64, RF_SCALAR, NULL };
    return RF_OK;
}

static rf_status compute_root(const rf_kernel_args *args)
{
    const int64_t *digits = args->in[0].data;
    double sum = 0;
    for (int i = 0; i < N_DIGITS; i++)
        sum += ldexp((double)digits[i], i * DIGIT_BITS + LOWEST_POWER);
    *(double *)args->out[0].data = digits[N_NON_FINITE] ? NAN : sqrt(sum);
    return RF_OK;
}

static const rf_op_def op_root = {
    .name = "RfRootOfSum",
    .label = "root_of_sum",
    .symbol = "root_of_sum",
    .inputs = { { "sum", NULL, RF_ONLY(RF_INT64), 0 } },
    .n_outputs = 1,
    .infer = infer_root,
    .compute = compute_root,
};
RF_REGISTER_OP(op_root)

/* ---- The builder ---- */

/* `sum` may be RF_NONE. */
static rf_value add_sums(rf_graph *g, rf_value sum, rf_value more)
{
    return rf_value_is_valid(sum) ? rf_add(g, sum, more) : more;
}

rf_value rf_global_norm(rf_graph *g, const rf_slices *gradients, size_t count, bool are_means)
{
    rf_value norm = RF_NONE;
    RF_WITH (rf_scope_name(g, "global_norm")) {
        rf_value sum = RF_NONE, shared_out = RF_NONE;
        for (size_t i = 0; i < count; i++) {
            rf_value squares = rf_graph_add(g, &op_square_sum, NULL, &gradients[i].values, 1, NULL);
            rf_value *total = are_means && rf_value_is_valid(gradients[i].ids) ? &shared_out : &sum;
            *total = add_sums(g, *total, squares);
        }
        if (rf_value_is_valid(shared_out))
            sum = add_sums(g, sum, rf_replica_sum(g, shared_out));
        norm = rf_graph_add(g, &op_root, NULL, &sum, 1, NULL);
    }
    return norm;
}
