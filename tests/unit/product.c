/* Our own matrix product: each kernel gives the bits of a plain loop of fused multiply-adds. */
#include <float.h>

#include "kernels/product_kernel.h"
#include "support/gradient_check.h"

/* AVX-512's tiles in plain C, so that any CPU tests their geometry. */
typedef float lanes16 __attribute__((vector_size(16 * sizeof(float))));

#define NAMED(name) name##_plain
#define TARGET
#define LANES 16
#define ROWS 8
#define SPLAT(x) ((float)(x) - (lanes16){ 0 })
#define FMA(x, y, z)                                             \
    __extension__({                                              \
        lanes16 fused;                                           \
        for (int lane = 0; lane < 16; lane++)                    \
            fused[lane] = fmaf((x)[lane], (y)[lane], (z)[lane]); \
        fused;                                                   \
    })
#include "kernels/product_strip.h"

static void transpose_plain(float *to, size_t width, const float *from, size_t stride, size_t depth)
{
    for (size_t p = 0; p < depth; p++)
        for (size_t j = 0; j < 8; j++)
            to[p * width + j] = from[j * stride + p];
}

static const rf_product_kernel *kernel_at(int index)
{
    static const rf_product_kernel plain = { "plain", 8, 32, multiply_plain, transpose_plain };
    return index ? rf_product_kernel_at((size_t)index - 1) : &plain;
}

/* Of exactly its size, so that AddressSanitizer sees a step outside it. */
static rf_matrix random_matrix(size_t rows, size_t columns, bool transposed, uint64_t *random)
{
    rf_tensor values = test_draw(RF_FLOAT32, RF_SHAPE((int64_t)rows, (int64_t)columns), random);
    float *data = malloc(rf_tensor_bytes(&values));
    ck_assert_ptr_nonnull(data);
    memcpy(data, values.data, rf_tensor_bytes(&values));
    return (rf_matrix){ data, transposed ? 1 : columns, transposed ? rows : 1 };
}

static float expected(const rf_product *p, size_t depth, size_t i, size_t j)
{
    float total = 0;
    for (size_t first = 0; first < p->k; first += depth) {
        float run = 0;
        for (size_t at = first; at < first + depth && at < p->k; at++)
            run = fmaf(*rf_matrix_from(p->a, i, at).data, *rf_matrix_from(p->b, at, j).data, run);
        total += run;
    }
    return total;
}

static void check_product(const rf_product_kernel *kernel, size_t m, size_t n, size_t k)
{
    uint64_t random = 1;
    for (int transposes = 0; transposes < 4; transposes++) {
        rf_product p = { .m = m, .n = n, .k = k };
        p.a = random_matrix(m, k, transposes & 1, &random);
        p.b = random_matrix(k, n, transposes & 2, &random);
        p.c = random_matrix(m, n, false, &random);
        rf_product_method method = rf_product_choose(&p);
        rf_product_run(kernel, p, method);
        for (size_t at = 0; at < m * n; at++)
            if (p.c.data[at] != expected(&p, method.depth, at / n, at % n))
                ck_abort_msg("%s: %zux%zux%zu, case %d: element %zu", kernel->name, m, n, k,
                             transposes, at);
        free(p.c.data);
        free(p.b.data);
        free(p.a.data);
    }
}

START_TEST(every_height_and_tail_is_exact)
{
    for (size_t m = 1; m <= 17; m++)
        for (size_t n = 1; n <= 67; n += 11)
            check_product(kernel_at(_i), m, n, 1 + (m + n) % 13);
}
END_TEST

START_TEST(every_way_of_blocking_is_exact)
{
    check_product(kernel_at(_i), 13, 67, 1031); /* few rows, and deeper than any block */
    check_product(kernel_at(_i), 3, 771, 129);  /* few rows, and wider than a panel */
    check_product(kernel_at(_i), 65, 161, 523); /* several panels each way */
}
END_TEST

START_TEST(denormals_count_as_zero_only_within_it)
{
    float tiny = FLT_MIN / 4, large = 1e30F, c = 1;
    rf_product p = { 1, 1, 1, { &tiny, 1, 1 }, { &large, 1, 1 }, { &c, 1, 1 } };
    rf_product_run(kernel_at(_i), p, rf_product_choose(&p));
    ck_assert(c == 0);
    ck_assert(*(volatile float *)&tiny * large > 0);
}
END_TEST

void test_cases(TCase *cases)
{
    int kernels = 0;
    while (kernel_at(kernels))
        kernels++;
    tcase_add_loop_test(cases, every_height_and_tail_is_exact, 0, kernels);
    tcase_add_loop_test(cases, every_way_of_blocking_is_exact, 0, kernels);
    tcase_add_loop_test(cases, denormals_count_as_zero_only_within_it, 1, kernels);
}
