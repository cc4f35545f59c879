/* Products at the precision bfloat16, against plain loops over rounded factors. */
#include <float.h>
#include <stdlib.h>

#include "kernels/cpu/gemm/gemm.h"
#include "kernels/cpu/gemm/packed.h"
#include "kernels/cpu/gemm/sgemm_bfloat16.h"
#include "support/avx512.h"
#include "support/test.h"

#define TARGET
#include "kernels/cpu/gemm/sgemm_bfloat16_blocks.h"

/* Each side of a pair, a tile, a strip and a block. */
static const size_t sizes[][3] = {
    { 1, 1, 1 },     { 1, 40, 3 },     { 3, 1, 131 },   { 7, 15, 2 },
    { 8, 32, 32 },   { 17, 33, 33 },   { 33, 7, 257 },  { 9, 257, 31 },
    { 133, 49, 64 }, { 19, 290, 300 }, { 16, 16, 771 },
};

static double nearest(double x)
{
    int exponent;
    double fraction = frexp(x, &exponent);
    return ldexp(rint(fraction * 256), exponent - 8);
}

/* Of exactly its size, so that AddressSanitizer sees a step outside it. */
static rf_matrix random_matrix(size_t rows, size_t columns, bool transposed, uint64_t *random)
{
    float *data = malloc(rows * columns * sizeof *data);
    ck_assert_ptr_nonnull(data);
    for (size_t i = 0; i < rows * columns; i++)
        data[i] = (float)test_random(random);
    return (rf_matrix){ data, transposed ? 1 : columns, transposed ? rows : 1 };
}

/* The bound is that of float32 sums, so unrounded factors would fail it. */
static void assert_product(const rf_sgemm *p, const float *before)
{
    for (size_t at = 0; at < p->m * p->n; at++) {
        double sum = p->adds ? before[at] : 0, size = fabs(sum);
        for (size_t k = 0; k < p->k; k++) {
            double term = nearest(*rf_matrix_from(p->a, at / p->n, k).data) *
                          nearest(*rf_matrix_from(p->b, k, at % p->n).data);
            sum += term;
            size += fabs(term);
        }
        float got = *rf_matrix_from(p->c, at / p->n, at % p->n).data;
        if (!(fabs(got - sum) <= 4 * FLT_EPSILON * size))
            ck_abort_msg("%zu x %zu x %zu: element %zu is %.9g, expected %.9g", p->m, p->n, p->k,
                         at, got, sum);
    }
}

static rf_gemm_part part_of(rf_matrix x, bool transposed)
{
    return (rf_gemm_part){ x.data, transposed ? x.across : x.down, transposed };
}

/* Bit 3 chooses between the instructions in plain C and whatever this CPU does. */
START_TEST(factors_are_rounded_and_sums_are_not)
{
    bool transposes_a = _i & 1, transposes_b = _i & 2;
    uint64_t random = (uint64_t)_i;
    for (int s = 0; s < LENGTH(sizes); s++) {
        size_t m = sizes[s][0], n = sizes[s][1], k = sizes[s][2];
        rf_sgemm p = { m, n, k, .adds = _i & 4 };
        p.a = random_matrix(m, k, transposes_a, &random);
        p.b = random_matrix(k, n, transposes_b, &random);
        float *before = random_matrix(m, n, false, &(uint64_t){ 1 }).data;
        p.c = random_matrix(m, n, false, &(uint64_t){ 1 });
        if (_i & 8)
            multiply(&p, NULL);
        else
            rf_gemm_parts(RF_FLOAT32, RF_PRECISION_BFLOAT16, m, n, k, part_of(p.a, transposes_a),
                          part_of(p.b, transposes_b), part_of(p.c, false), p.adds);
        assert_product(&p, before);
        free(p.a.data), free(p.b.data), free(p.c.data), free(before);
    }
}
END_TEST

START_TEST(packing_beforehand_changes_no_bit)
{
    uint64_t random = 2;
    for (int s = 0; s < LENGTH(sizes); s++) {
        size_t m = sizes[s][0], n = sizes[s][1], k = sizes[s][2];
        rf_sgemm p = { m, n, k, .a = random_matrix(m, k, false, &random) };
        p.b = random_matrix(k, n, _i, &random);
        p.c = random_matrix(m, n, false, &random);
        multiply(&p, NULL);
        float *want = p.c.data;
        p.c = random_matrix(m, n, false, &random);
        void *packed = aligned_alloc(RF_ALIGNMENT, packed_bytes(&p));
        pack(&p, packed);
        multiply(&p, packed);
        ck_assert_mem_eq(p.c.data, want, m * n * sizeof *want);
        free(p.a.data), free(p.b.data), free(p.c.data), free(want), free(packed);
    }
}
END_TEST

/* As a recurrent layer has them, with room between the rows. */
START_TEST(products_with_one_matrix_are_rounded)
{
    uint64_t random = 4;
    for (int s = 0; s < LENGTH(sizes); s++) {
        size_t m = sizes[s][0], n = sizes[s][1], k = sizes[s][2];
        rf_sgemm p = { m, n, k, .b = random_matrix(k, n, _i, &random) };
        rf_packed b = { RF_FLOAT32, k, n, p.b.data, _i, NULL, RF_PRECISION_BFLOAT16 };
        b.panels = aligned_alloc(RF_ALIGNMENT, rf_align(rf_packed_bytes(&b)));
        p.a = random_matrix(m, rf_packed_stride(&b, k), false, &random);
        p.c = random_matrix(m, rf_packed_stride(&b, n), false, &random);
        rf_packed_fill(&b, 2);
        rf_packed_multiply(&b, m, p.a.data, p.c.data);
        assert_product(&p, NULL);
        free(p.a.data), free(p.b.data), free(p.c.data), free(b.panels);
    }
}
END_TEST

START_TEST(threads_change_no_bit)
{
    enum {
        M = 150,
        N = 300,
        K = 270
    };
    static float results[2][M * N];
    uint64_t random = 3;
    float *a = random_matrix(M, K, false, &random).data;
    float *b = random_matrix(K, N, false, &random).data;
    rf_gemm gemm = { RF_FLOAT32, RF_SCALAR, M, N, K, .precision = RF_PRECISION_BFLOAT16 };
    gemm.a = (rf_gemm_operand){ .matrices.data = (char *)a, .transpose = _i & 1 };
    gemm.b = (rf_gemm_operand){ .matrices.data = (char *)b, .transpose = _i & 2 };
    for (int i = 0; i < 2; i++) {
        gemm.c = results[i];
        rf_gemm_run(&gemm, rf_gemm_choose(&gemm), i ? 6 : 1);
    }
    ck_assert_mem_eq(results[0], results[1], sizeof results[0]);
    free(a), free(b);
}
END_TEST

void test_cases(TCase *cases)
{
    tcase_add_loop_test(cases, factors_are_rounded_and_sums_are_not, 0, 16);
    tcase_add_loop_test(cases, packing_beforehand_changes_no_bit, 0, 2);
    tcase_add_loop_test(cases, products_with_one_matrix_are_rounded, 0, 2);
    tcase_add_loop_test(cases, threads_change_no_bit, 0, 4);
}
