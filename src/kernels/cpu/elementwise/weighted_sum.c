#include "kernels/cpu/elementwise/weighted_sum.h"

#include <string.h>

#include "kernels/cpu/dtypes.h"
#include "kernels/cpu/vectorize.h"

#define TERMS_PER_PASS 4
#define STRIP_BYTES 8192 /* stays in the first-level cache between passes */

typedef struct {
    const void *terms[TERMS_PER_PASS];
    double weights[TERMS_PER_PASS];
    size_t n_terms;
} sum_pass;

/* Defines the loop for each number of terms, given TERM(k) as the k-th term of element i. */
#define SUM_OF_TERMS(TERM)                                                                         \
    const element *const t[] = { pass->terms[0], pass->terms[1], pass->terms[2], pass->terms[3] }; \
    element *sum = out;                                                                            \
    for (size_t i = 0; n_terms == 1 && i < count; i++)                                             \
        sum[i] = (element)TERM(0);                                                                 \
    for (size_t i = 0; n_terms == 2 && i < count; i++)                                             \
        sum[i] = (element)(TERM(0) + TERM(1));                                                     \
    for (size_t i = 0; n_terms == 3 && i < count; i++)                                             \
        sum[i] = (element)(TERM(0) + TERM(1) + TERM(2));                                           \
    for (size_t i = 0; n_terms == 4 && i < count; i++)                                             \
        sum[i] = (element)(TERM(0) + TERM(1) + TERM(2) + TERM(3));

#define WEIGHTED(k) ((element)pass->weights[k] * t[k][i])
#define WRAPPING(k) ((uint64_t)t[k][i])

RF_VECTORIZED static void sum_floats(rf_dtype dtype, const sum_pass *restrict pass, size_t count,
                                     void *out)
{
    size_t n_terms = pass->n_terms;
    RF_FOR_FLOATS(dtype, SUM_OF_TERMS(WEIGHTED));
}

static void sum_integers(rf_dtype dtype, const sum_pass *restrict pass, size_t count, void *out)
{
    size_t n_terms = pass->n_terms;
    RF_FOR_INTEGERS(dtype, SUM_OF_TERMS(WRAPPING));
}

void rf_weighted_sum(rf_dtype dtype, const void *const *terms, const double *weights,
                     size_t n_terms, size_t count, void *out)
{
    size_t bytes = count * rf_dtype_size(dtype);
    if (!n_terms && bytes)
        memset(out, 0, bytes);
    if (rf_dtype_in(dtype, RF_COMPLEXES))
        dtype = dtype == RF_COMPLEX64 ? RF_FLOAT32 : RF_FLOAT64;

    size_t strip = n_terms > TERMS_PER_PASS ? STRIP_BYTES : bytes;
    for (size_t start = 0; start < bytes; start += strip) {
        size_t length = RF_MIN(strip, bytes - start) / rf_dtype_size(dtype);
        void *sum = (char *)out + start;
        for (size_t next = 0; next < n_terms;) {
            /* Later passes begin with the sum so far, which a weight of 1 leaves as it is. */
            sum_pass pass = { .terms = { sum }, .weights = { 1 }, .n_terms = next ? 1 : 0 };
            for (; pass.n_terms < TERMS_PER_PASS && next < n_terms; pass.n_terms++, next++) {
                pass.terms[pass.n_terms] = (const char *)terms[next] + start;
                pass.weights[pass.n_terms] = weights ? weights[next] : 1;
            }
            if (rf_dtype_in(dtype, RF_FLOATS))
                sum_floats(dtype, &pass, length, sum);
            else
                sum_integers(dtype, &pass, length, sum);
        }
    }
}
