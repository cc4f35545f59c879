/* Matrix products, against plain loops. */
#include "ops/math/matmul.h"

#include <omp.h>
#include <signal.h>
#include <time.h>

#include "kernels/cpu/gemm/gemm.h"
#include "kernels/cpu/gemm/sgemm.h"
#include "support/gradient_check.h"

typedef struct {
    int64_t m, k, n;
    bool ta, tb;
} layout;

static layout with_transposes(layout sizes, int which)
{
    sizes.ta = which & 1;
    sizes.tb = which & 2;
    return sizes;
}

static rf_shape stored_shape(rf_shape batch, int64_t rows, int64_t columns, bool transposed)
{
    batch.dims[batch.rank++] = transposed ? columns : rows;
    batch.dims[batch.rank++] = transposed ? rows : columns;
    return batch;
}

static rf_tensor random_a(rf_dtype dtype, rf_shape batch, layout l, uint64_t *random)
{
    return test_draw(dtype, stored_shape(batch, l.m, l.k, l.ta), random);
}

static rf_tensor random_b(rf_dtype dtype, rf_shape batch, layout l, uint64_t *random)
{
    return test_draw(dtype, stored_shape(batch, l.k, l.n, l.tb), random);
}

static void assert_element(const rf_tensor *a, const rf_tensor *b, const rf_tensor *c, layout l,
                           int64_t i, int64_t j)
{
    bool integers = rf_dtype_in(c->dtype, RF_INTEGERS);
    uint64_t bits = 0;
    test_number sum = 0;
    long double magnitude = 0;
    for (int64_t p = 0; p < l.k; p++) {
        size_t in_a = (size_t)(l.ta ? p * l.m + i : i * l.k + p);
        size_t in_b = (size_t)(l.tb ? j * l.k + p : p * l.n + j);
        if (integers) {
            bits += (uint64_t)rf_tensor_int(a, in_a) * (uint64_t)rf_tensor_int(b, in_b);
        } else {
            test_number term = test_get(a, in_a) * test_get(b, in_b);
            sum += term;
            magnitude += fabsl(creall(term)) + fabsl(cimagl(term));
        }
    }
    /* The rounding bound of a k-term dot product in any order, doubled for complex terms. */
    long double tolerance = 2 * (long double)(l.k + 1) * test_epsilon(c->dtype) * magnitude;
    test_assert_element("matmul", c, (size_t)(i * l.n + j),
                        integers ? test_wrap(c->dtype, bits) : sum, tolerance);
}

/* Looks at one element in `every`, which should share no factor with n. */
static void assert_product(rf_tensor a, rf_tensor b, rf_tensor c, layout l, int64_t every)
{
    ck_assert(c.dtype == a.dtype && rf_shape_equal(c.shape, RF_SHAPE(l.m, l.n)));
    for (int64_t at = l.m * l.n - 1; at >= 0; at -= every)
        assert_element(&a, &b, &c, l, at / l.n, at % l.n);
}

static rf_value multiply(rf_graph *g, const rf_value *x, const void *context)
{
    const layout *l = context;
    return rf_matmul_transposed(g, x[0], x[1], l->ta, l->tb);
}

/* Unequal, odd sizes expose swapped strides and mishandled tails. */
static const layout small[] = {
    { .m = 1, .k = 1, .n = 1 }, { .m = 3, .k = 7, .n = 5 }, { .m = 0, .k = 4, .n = 3 },
    { .m = 3, .k = 0, .n = 2 }, { .m = 2, .k = 3, .n = 0 }, { .m = 33, .k = 129, .n = 17 },
};

/* These are cut into tiles: by rows, by columns, both ways, and into ones of few rows. */
static const layout tiled[] = {
    { .m = 2101, .k = 71, .n = 31 },
    { .m = 19, .k = 131, .n = 2111 },
    { .m = 1031, .k = 5, .n = 1049 },
    { .m = 67, .k = 601, .n = 131 },
};

START_TEST(products_match_a_plain_loop)
{
    uint64_t random = 1;
    for (int i = 0; i < 4 * LENGTH(small); i++) {
        layout l = with_transposes(small[i / 4], i % 4);
        rf_tensor a = random_a(test_dtypes[_i], RF_SCALAR, l, &random);
        rf_tensor b = random_b(test_dtypes[_i], RF_SCALAR, l, &random);
        assert_product(a, b, test_result(multiply, &l, TEST_TENSORS(a, b)), l, 1);
    }
}
END_TEST

static rf_tensor matrix_of(rf_tensor batch, int64_t index)
{
    const int64_t *sides = &batch.shape.dims[batch.shape.rank - 2];
    rf_tensor matrix = { batch.dtype, RF_SHAPE(sides[0], sides[1]), NULL };
    matrix.data = (char *)batch.data + (size_t)index * rf_tensor_bytes(&matrix);
    return matrix;
}

START_TEST(batches_broadcast)
{
    uint64_t random = 1;
    for (int which = 0; which < 4; which++) {
        layout l = with_transposes(small[1], which);
        rf_tensor a = random_a(test_dtypes[_i], RF_SHAPE(2, 1), l, &random);
        rf_tensor b = random_b(test_dtypes[_i], RF_SHAPE(3), l, &random);
        rf_tensor c = test_result(multiply, &l, TEST_TENSORS(a, b));
        ck_assert(rf_shape_equal(c.shape, RF_SHAPE(2, 3, l.m, l.n)));
        for (int i = 0; i < 6; i++)
            assert_product(matrix_of(a, i / 3), matrix_of(b, i % 3), matrix_of(c, i), l, 1);
    }
}
END_TEST

static const struct {
    rf_gemm_library library;
    rf_dtype dtype;
} back_ends[] = {
    { RF_GEMM_LOOP, RF_INT16 },
    { RF_GEMM_OPENBLAS, RF_FLOAT32 },
    { RF_GEMM_OPENBLAS, RF_COMPLEX128 },
    { RF_GEMM_OWN, RF_FLOAT32 }, /* last, since not every CPU has it */
};

static int count_back_ends(void)
{
    return LENGTH(back_ends) - !rf_sgemm_kernel_here();
}

static rf_tensor run_gemm(rf_gemm_library library, rf_tensor a, rf_tensor b, layout l, int threads)
{
    rf_tensor c = test_zeros(a.dtype, RF_SHAPE(l.m, l.n));
    memset(c.data, 0xFF, rf_tensor_bytes(&c)); /* NaNs, which must be overwritten unread */
    rf_gemm gemm = {
        .dtype = a.dtype,
        .m = (size_t)l.m,
        .n = (size_t)l.n,
        .k = (size_t)l.k,
        .a = { .matrices.data = a.data, .transpose = l.ta },
        .b = { .matrices.data = b.data, .transpose = l.tb },
        .c = c.data,
    };
    rf_gemm_run(&gemm, library, threads);
    return c;
}

START_TEST(each_library_is_right_on_any_threads)
{
    uint64_t random = 1;
    for (int i = 0; i < 4 * (LENGTH(tiled) + LENGTH(small)); i++) {
        bool large = i / 4 < LENGTH(tiled);
        layout l = with_transposes(large ? tiled[i / 4] : small[i / 4 - LENGTH(tiled)], i % 4);
        rf_tensor a = random_a(back_ends[_i].dtype, RF_SCALAR, l, &random);
        rf_tensor b = random_b(back_ends[_i].dtype, RF_SCALAR, l, &random);
        rf_tensor alone = run_gemm(back_ends[_i].library, a, b, l, 1);
        rf_tensor shared = run_gemm(back_ends[_i].library, a, b, l, 3);
        assert_product(a, b, alone, l, large ? 37 : 1);
        ck_assert(test_same_bits(&alone, &shared));
    }
}
END_TEST

/* Plans put tensors at other offsets when there are more servers, and the bits must not change. */
START_TEST(bits_do_not_depend_on_alignment)
{
    const layout sizes[] = {
        small[5], tiled[1], { .m = 1, .k = 777, .n = 403 }, { .m = 403, .k = 777, .n = 1 }
    };
    uint64_t random = 1;
    for (int i = 0; i < 4 * LENGTH(sizes); i++) {
        layout l = with_transposes(sizes[i / 4], i % 4);
        rf_tensor a = random_a(back_ends[_i].dtype, RF_SHAPE(2), l, &random);
        rf_tensor b = random_b(back_ends[_i].dtype, RF_SHAPE(2), l, &random);
        rf_tensor odd_a = matrix_of(a, 1), odd_b = matrix_of(b, 1);
        memcpy(odd_a.data, a.data, rf_tensor_bytes(&odd_a));
        memcpy(odd_b.data, b.data, rf_tensor_bytes(&odd_b));
        rf_tensor first = run_gemm(back_ends[_i].library, a, b, l, 1);
        rf_tensor second = run_gemm(back_ends[_i].library, odd_a, odd_b, l, 1);
        ck_assert_msg(test_same_bits(&first, &second), "case %d", i);
    }
}
END_TEST

static int count_threads(void)
{
    FILE *status = fopen("/proc/self/status", "r");
    ck_assert_ptr_nonnull(status);
    int threads = 0;
    for (char line[256]; fgets(line, sizeof line, status);)
        if (strncmp(line, "Threads:", 8) == 0)
            threads = (int)strtol(line + 8, NULL, 10);
    fclose(status);
    return threads;
}

START_TEST(libraries_start_no_threads_and_leave_openmp_as_it_was)
{
    uint64_t random = 1;
    layout l = { .m = 200, .k = 300, .n = 400 };
    rf_tensor a = random_a(back_ends[_i].dtype, RF_SCALAR, l, &random);
    rf_tensor b = random_b(back_ends[_i].dtype, RF_SCALAR, l, &random);
    omp_set_num_threads(5);
    ck_assert_ptr_nonnull(strstr(rf_gemm_description(), "OpenBLAS "));
    int before = count_threads();
    run_gemm(back_ends[_i].library, a, b, l, 1);
    ck_assert(before >= 1 && count_threads() == before);
    ck_assert_int_eq(omp_get_max_threads(), 5);
}
END_TEST

static volatile sig_atomic_t signals_seen;

static void note_signal(int number)
{
    signals_seen = number;
}

START_TEST(signal_handlers_do_no_harm)
{
    uint64_t random = 1;
    layout l = { .m = 128, .k = 784, .n = 256 };
    rf_tensor a = random_a(RF_FLOAT32, RF_SCALAR, l, &random);
    rf_tensor b = random_b(RF_FLOAT32, RF_SCALAR, l, &random);
    rf_gemm_library library = back_ends[count_back_ends() - 1].library;
    rf_tensor calm = run_gemm(library, a, b, l, 1);

    struct sigaction action = { .sa_handler = note_signal, .sa_flags = SA_RESTART };
    struct sigevent event = { .sigev_notify = SIGEV_SIGNAL, .sigev_signo = SIGUSR2 };
    timer_t timer;
    sigaction(SIGUSR2, &action, NULL);
    ck_assert_int_eq(timer_create(CLOCK_MONOTONIC, &event, &timer), 0);
    timer_settime(timer, 0, &(struct itimerspec){ { 0, 200000 }, { 0, 200000 } }, NULL);
    for (int i = 0; i < 50; i++) {
        rf_tensor disturbed = run_gemm(library, a, b, l, 1);
        ck_assert(test_same_bits(&calm, &disturbed));
    }
    timer_delete(timer);
    ck_assert_int_eq(signals_seen, SIGUSR2);
}
END_TEST

typedef struct {
    layout layout;
    bool relu;
} layer;

static rf_value fused_layer(rf_graph *g, const rf_value *x, const void *context)
{
    const layer *l = context;
    return rf_graph_add(g, &rf_op_dense, NULL, x, 3,
                        RF_ATTRS(RF_ATTR_BOOL("transpose_a", l->layout.ta),
                                 RF_ATTR_BOOL("transpose_b", l->layout.tb),
                                 RF_ATTR_BOOL("relu", l->relu)));
}

static rf_value add_bias(rf_graph *g, const rf_value *x, const void *context)
{
    rf_value sum = rf_bias_add(g, x[0], x[1]);
    return ((const layer *)context)->relu ? rf_relu(g, sum) : sum;
}

/* The product runs in a graph of its own, where the compiler has nothing to fuse it with. */
START_TEST(a_fused_layer_has_the_bits_of_its_parts)
{
    const layout sizes[] = { small[1], small[2], small[3], small[5], tiled[0], tiled[1] };
    static const float special[] = { NAN, -INFINITY };
    rf_dtype dtype = _i ? RF_FLOAT64 : RF_FLOAT32;
    uint64_t random = 1;
    for (int i = 0; i < 2 * LENGTH(sizes); i++) {
        layer l = { with_transposes(sizes[i / 2], i / 2 + _i), i % 2 };
        rf_tensor a = random_a(dtype, RF_SCALAR, l.layout, &random);
        rf_tensor b = random_b(dtype, RF_SCALAR, l.layout, &random);
        rf_tensor bias = test_draw(dtype, RF_SHAPE(l.layout.n), &random);
        if (dtype == RF_FLOAT32)
            memcpy(bias.data, special, sizeof special);
        rf_tensor product = test_result(multiply, &l.layout, TEST_TENSORS(a, b));
        rf_tensor apart = test_result(add_bias, &l, TEST_TENSORS(product, bias));
        rf_tensor fused = test_result(fused_layer, &l, TEST_TENSORS(a, b, bias));
        ck_assert_msg(test_same_bits(&apart, &fused), "case %d", i);
    }
}
END_TEST

START_TEST(gradients_match_finite_differences)
{
    const rf_shape batches[][2] = {
        { RF_SCALAR, RF_SCALAR },
        { RF_SHAPE(2, 1), RF_SHAPE(3) },
        { RF_SHAPE(0), RF_SCALAR },
    };
    for (int i = 0; i < 4 * LENGTH(batches); i++) {
        layout l = with_transposes(small[_i], i % 4);
        test_check_gradients(
            "matmul", multiply, &l,
            TEST_INPUTS({ .shape = stored_shape(batches[i / 4][0], l.m, l.k, l.ta) },
                        { .shape = stored_shape(batches[i / 4][1], l.k, l.n, l.tb) }));
    }
}
END_TEST

START_TEST(what_does_not_fit_is_refused)
{
    const struct {
        rf_shape a, b;
        layout layout;
        const char *text;
    } cases[] = {
        { RF_SHAPE(2, 3), RF_SHAPE(2, 3), { 0 }, "cannot multiply [2,3] by [2,3]" },
        { RF_SHAPE(2, 3), RF_SHAPE(3, 2), { .tb = true }, "[2,3] by [3,2] transposed" },
        { RF_SHAPE(3), RF_SHAPE(3, 2), { 0 }, "expected a matrix" },
        { RF_SHAPE(2, 1, 1), RF_SHAPE(3, 1, 1), { 0 }, "cannot multiply [2,1,1] by [3,1,1]" },
    };
    uint64_t random = 1;
    for (int i = 0; i < LENGTH(cases); i++) {
        rf_tensor a = test_draw(RF_FLOAT32, cases[i].a, &random);
        rf_tensor b = test_draw(RF_FLOAT32, cases[i].b, &random);
        test_refuses(RF_ERR_SHAPE, cases[i].text, multiply, &cases[i].layout, TEST_TENSORS(a, b));
    }

    rf_value wide = rf_placeholder(NULL, "wide", RF_FLOAT32, RF_SHAPE(1, (int64_t)1 << 31));
    rf_value doubles = rf_placeholder(NULL, "doubles", RF_FLOAT64, RF_SHAPE(1, 1));
    ASSERT_REFUSED(rf_matmul_transposed(NULL, wide, wide, false, true), RF_ERR_UNSUPPORTED,
                   "at most 2147483647");
    ASSERT_REFUSED(rf_matmul(NULL, doubles, wide), RF_ERR_TYPE, "float64 with float32");
}
END_TEST

void test_cases(TCase *cases)
{
    test_add_default_graph(cases);
    int numeric_dtypes = TEST_DTYPES - 1;
    tcase_add_loop_test(cases, products_match_a_plain_loop, 0, numeric_dtypes);
    tcase_add_loop_test(cases, batches_broadcast, 0, numeric_dtypes);
    tcase_add_loop_test(cases, each_library_is_right_on_any_threads, 0, count_back_ends());
    tcase_add_loop_test(cases, bits_do_not_depend_on_alignment, 0, count_back_ends());
    tcase_add_loop_test(cases, libraries_start_no_threads_and_leave_openmp_as_it_was, 0,
                        count_back_ends());
    tcase_add_test(cases, signal_handlers_do_no_harm);
    tcase_add_loop_test(cases, a_fused_layer_has_the_bits_of_its_parts, 0, 2);
    tcase_add_loop_test(cases, gradients_match_finite_differences, 0, LENGTH(small) - 1);
    tcase_add_test(cases, what_does_not_fit_is_refused);
}
