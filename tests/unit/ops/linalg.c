/* The builders and gradients of linalg.h. tests/cli/commands/test_linalg.py checks the values. */
#include "support/gradient_check.h"

#define DOUBLES(shape, ...) rf_tensor_view(RF_FLOAT64, (shape), (const double[]){ __VA_ARGS__ })

/* x, plus a diagonal that keeps it well conditioned, and its singular values apart. */
static rf_value conditioned(rf_graph *g, rf_value x, rf_shape shape)
{
    int64_t rows = shape.dims[shape.rank - 2], columns = shape.dims[shape.rank - 1];
    double diagonal[25] = { 0 };
    for (int64_t i = 0; i < RF_MIN(rows, columns); i++)
        diagonal[i * columns + i] = 3 + 2 * (double)i;
    rf_value added = rf_constant(g, rf_tensor_view(RF_FLOAT64, RF_SHAPE(rows, columns), diagonal));
    return rf_add(g, x, rf_cast(g, added, rf_value_dtype(x)));
}

typedef struct {
    const char *op;
    rf_shape a, b; /* b is a scalar if the op has none */
    int output;
    const char *flags[2]; /* attributes that are set, or with "!" cleared */
} factor_case;

#define SQUARE      \
    {               \
        3,          \
        {           \
            2, 3, 3 \
        }           \
    }
#define TALL        \
    {               \
        3,          \
        {           \
            2, 5, 3 \
        }           \
    }
#define WIDE     \
    {            \
        2,       \
        {        \
            3, 5 \
        }        \
    }
#define SIDES       \
    {               \
        3,          \
        {           \
            2, 3, 2 \
        }           \
    }
#define ONE_SQUARE \
    {              \
        2,         \
        {          \
            3, 3   \
        }          \
    }
#define ONE_SIDES \
    {             \
        2,        \
        {         \
            3, 2  \
        }         \
    }

static const factor_case factor_cases[] = {
    { "Cholesky", .a = SQUARE },
    { "MatrixSolve", SQUARE, .b = SIDES },
    { "MatrixSolve", ONE_SQUARE, SIDES, 0, { "adjoint" } },
    { "MatrixTriangularSolve", SQUARE, .b = ONE_SIDES },
    { "MatrixTriangularSolve", SQUARE, SIDES, 0, { "adjoint" } },
    { "MatrixTriangularSolve", ONE_SQUARE, SIDES, 0, { "!lower" } },
    { "MatrixTriangularSolve", SQUARE, SIDES, 0, { "!lower", "adjoint" } },
    { "MatrixInverse", .a = SQUARE },
    { "MatrixInverse", SQUARE, .flags = { "adjoint" } },
    { "MatrixDeterminant", .a = SQUARE },
    { "LogMatrixDeterminant", SQUARE, .output = 1 },
    { "Qr", TALL, .output = 0 },
    { "Qr", TALL, .output = 1 },
    { "Qr", WIDE, .output = 0 },
    { "Qr", WIDE, .output = 1 },
    { "Svd", TALL, .flags = { "!compute_uv" } },
    { "Svd", WIDE, .flags = { "full_matrices" } },
    { "Svd", TALL, .output = 1 },
    { "Svd", TALL, .output = 2 },
    { "Svd", WIDE, .output = 1 },
    { "Svd", WIDE, .output = 2 },
    { "Svd", SQUARE, .output = 1 },
    { "SelfAdjointEigV2", SQUARE, .flags = { "!compute_v" } },
    { "SelfAdjointEigV2", SQUARE, .output = 1 },
};

static rf_value build_factor(rf_graph *g, const rf_value *x, const void *context)
{
    const factor_case *c = context;
    rf_value in[2] = { x[0], c->b.rank ? x[1] : RF_NONE };
    if (strcmp(c->op, "Cholesky") == 0) /* whose gradient is that for a symmetric change */
        in[0] = rf_matmul_transposed(g, x[0], x[0], false, true);
    in[0] = conditioned(g, in[0], c->a);
    rf_attribute flags[2];
    size_t count = 0;
    for (; count < 2 && c->flags[count]; count++) {
        bool clears = *c->flags[count] == '!';
        flags[count] = rf_attribute_bool(c->flags[count] + clears, !clears);
    }
    rf_value y = rf_apply_op_with(g, c->op, in, c->b.rank ? 2 : 1, flags, count);
    y = rf_value_output(y, c->output);
    bool has_free_signs = c->output && c->op[0] == 'S';
    return has_free_signs ? rf_square(g, y) : y;
}

START_TEST(gradients_match_finite_differences)
{
    const factor_case *c = &factor_cases[_i];
    const test_input inputs[] = { { .shape = c->a }, { .shape = c->b } };
    test_check_gradients(c->op, build_factor, c, inputs, c->b.rank ? 2 : 1);
}
END_TEST

/* A [2, 3] matrix, of whose entries two share a place. */
static rf_value build_sparse(rf_graph *g, const rf_value *x, const void *context)
{
    const bool *adjoint = context;
    const int32_t places[] = { 1, 2, 0, 0, 1, 2, 0, 1 };
    rf_value indices = rf_constant(g, rf_tensor_view(RF_INT32, RF_SHAPE(4, 2), places));
    rf_value shape =
        rf_constant(g, rf_tensor_view(RF_INT64, RF_SHAPE(2), (const int64_t[]){ 2, 3 }));
    return rf_apply_op_with(g, "SparseTensorDenseMatMul", RF_LIST(indices, x[0], shape, x[1]),
                            RF_ATTRIBUTES(rf_attribute_bool("adjoint_a", adjoint[0]),
                                          rf_attribute_bool("adjoint_b", adjoint[1])));
}

START_TEST(a_sparse_product_has_both_gradients)
{
    const bool adjoint[] = { _i & 1, _i & 2 };
    int64_t inner = adjoint[0] ? 2 : 3;
    test_check_gradients(
        "sparse", build_sparse, adjoint,
        TEST_INPUTS({ .shape = RF_SHAPE(4) },
                    { .shape = adjoint[1] ? RF_SHAPE(4, inner) : RF_SHAPE(inner, 4) }));
}
END_TEST

START_TEST(a_gradient_through_added_columns_is_refused)
{
    rf_value a = rf_placeholder(NULL, "a", RF_FLOAT32, RF_SHAPE(4, 2)), da;
    rf_value first = rf_apply_op_with(NULL, _i ? "Svd" : "Qr", &a, 1,
                                      RF_ATTRIBUTES(rf_attribute_bool("full_matrices", true)));
    rf_gradients(NULL, rf_sum(NULL, rf_value_output(first, _i)), &a, 1, &da);
    ASSERT_FAILS(rf_graph_status(NULL), RF_ERR_UNSUPPORTED, "full_matrices");
}
END_TEST

static rf_value build_spectra(rf_graph *g, const rf_value *x, const void *context)
{
    (void)context;
    rf_value u, v, s = rf_svd(g, x[0], &u, &v);
    rf_value again =
        rf_matmul_transposed(g, rf_multiply(g, u, rf_expand_dims(g, s, -2)), v, false, true);
    return rf_irfft(g, rf_rfft(g, again, RF_INTS(37, 30)), RF_INTS(37, 30));
}

START_TEST(threads_change_no_bits)
{
    uint64_t random = 1;
    rf_tensor x = test_draw(RF_FLOAT64, RF_SHAPE(17, 37, 30), &random);
    rf_tensor y = test_result(build_spectra, NULL, &x, 1);
    for (size_t i = 0; i < rf_tensor_count(&x); i++)
        test_assert_element("round trip", &y, i, test_get(&x, i), 1e-12L);
}
END_TEST

static rf_value build_inverse(rf_graph *g, const rf_value *x, const void *context)
{
    (void)context;
    return rf_inverse(g, x[0]);
}

START_TEST(bad_matrices_are_refused)
{
    test_refuses(RF_ERR_SHAPE, "expected a square matrix", build_inverse, NULL,
                 TEST_TENSORS(test_zeros(RF_FLOAT32, RF_SHAPE(2, 3))));
    test_refuses(RF_ERR_SHAPE, "expected a matrix", build_inverse, NULL,
                 TEST_TENSORS(test_zeros(RF_FLOAT32, RF_SHAPE(3))));
    test_refuses(RF_ERR_NUMERIC, "matrix 1 of the batch is singular", build_inverse, NULL,
                 TEST_TENSORS(DOUBLES(RF_SHAPE(3, 1, 1), 1, 0, 0)));
}
END_TEST

START_TEST(each_builder_gives_what_its_header_says)
{
    rf_value a = rf_constant(NULL, DOUBLES(RF_SHAPE(2, 2), 4, 0, 0, -16)), other;
    rf_value b = rf_constant(NULL, DOUBLES(RF_SHAPE(2, 1), 8, 16));
    rf_value upper = rf_constant(NULL, DOUBLES(RF_SHAPE(2, 2), 2, 1, 0, 4));
    ASSERT_ELEMENTS(rf_cholesky(NULL, rf_abs(NULL, a)), 2, 0, 0, 4);
    ASSERT_ELEMENTS(rf_solve(NULL, upper, b, true), 4, 3);
    ASSERT_ELEMENTS(rf_triangular_solve(NULL, upper, b, false, false), 2, 4);
    ASSERT_ELEMENTS(rf_determinant(NULL, a), -64);
    rf_tensor logarithm = test_folded(rf_log_determinant(NULL, a, &other));
    test_assert_element("log", &logarithm, 0, logl(64), 1e-15L);
    ASSERT_ELEMENTS(other, -1);
    ASSERT_ELEMENTS(rf_qr(NULL, upper, &other), 2, 1, 0, 4);
    ASSERT_ELEMENTS(other, 1, 0, 0, 1);
    ASSERT_ELEMENTS(rf_svd(NULL, a, NULL, NULL), 16, 4);
    ASSERT_ELEMENTS(rf_eigh(NULL, a, &other), -16, 4);
    ASSERT_ELEMENTS(rf_abs(NULL, other), 0, 1, 1, 0);

    rf_value places = rf_reshape(NULL, TEST_VECTOR(RF_INT64, 2, 0, 0, 1), RF_SHAPE(2, 2));
    ASSERT_ELEMENTS(
        rf_sparse_dense_matmul(NULL, places, TEST_VECTOR(RF_FLOAT64, 3, 5), RF_SHAPE(3, 2), b), 80,
        0, 24);
    ASSERT_ELEMENTS(rf_fft(NULL, TEST_VECTOR(RF_COMPLEX64, 0, 1, 0, 0), 1), 1, -I, -1, I);
    ASSERT_ELEMENTS(rf_ifft(NULL, TEST_VECTOR(RF_COMPLEX64, 0, 4, 0, 0), 1), 1, I, -1, -I);
    ASSERT_REFUSED(rf_fft(NULL, a, 4), RF_ERR_ARGUMENT, "1 to 3 axes");
}
END_TEST

void test_cases(TCase *cases)
{
    test_add_default_graph(cases);
    tcase_add_loop_test(cases, gradients_match_finite_differences, 0, LENGTH(factor_cases));
    tcase_add_loop_test(cases, a_sparse_product_has_both_gradients, 0, 4);
    tcase_add_loop_test(cases, a_gradient_through_added_columns_is_refused, 0, 2);
    tcase_add_test(cases, threads_change_no_bits);
    tcase_add_test(cases, bad_matrices_are_refused);
    tcase_add_test(cases, each_builder_gives_what_its_header_says);
}
