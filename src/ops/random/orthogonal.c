/* RfOrthonormalize: modified Gram-Schmidt, in double and with sums in a fixed order. Unlike a
 * library's QR factorisation, it gives the same bits on any CPU. */
#include "ops/random/orthogonal.h"

#include <math.h>

#include "kernels/cpu/dtypes.h"
#include "kernels/cpu/vectorize.h"
#include "ops/shape.h"

#define SUMS 16  /* that a dot product keeps side by side */
#define BLOCK 16 /* vectors that stay in cache while the earlier ones pass by */

static rf_status infer(const rf_infer_args *args)
{
    rf_shape shape = args->in[0].shape;
    if (shape.rank != RF_UNKNOWN && shape.rank < 2)
        return rf_error(RF_ERR_SHAPE,
                        "an orthogonal matrix needs two axes or more, not the shape %s",
                        rf_shape_text(shape).text);
    return rf_infer_like_input(args);
}

static size_t scratch_bytes(const rf_kernel_args *args)
{
    return rf_tensor_count(args->in) * sizeof(double);
}

RF_VECTORIZED static double dot_of_vectors(const double *a, const double *b, size_t length)
{
    double sums[SUMS] = { 0 }, sum = 0;
    size_t i = 0;
    for (; i + SUMS <= length; i += SUMS) {
#pragma omp simd
        for (size_t k = 0; k < SUMS; k++)
            sums[k] += a[i + k] * b[i + k];
    }
    for (; i < length; i++)
        sum += a[i] * b[i];
    for (size_t k = 0; k < SUMS; k++)
        sum += sums[k];
    return sum;
}

RF_VECTORIZED static void remove_component(double *v, const double *unit, size_t length)
{
    double component = dot_of_vectors(v, unit, length);
#pragma omp simd
    for (size_t i = 0; i < length; i++)
        v[i] -= component * unit[i];
}

static void normalize(double *v, size_t length)
{
    double norm = sqrt(dot_of_vectors(v, v, length));
    for (size_t i = 0; i < length; i++)
        v[i] /= norm;
}

static void orthonormalize(double *vectors, size_t count, size_t length)
{
    for (size_t first = 0; first < count; first += BLOCK) {
        size_t end = RF_MIN(first + BLOCK, count);
        for (size_t done = 0; done < end; done++) {
            if (done >= first)
                normalize(vectors + done * length, length);
            for (size_t v = RF_MAX(first, done + 1); v < end; v++)
                remove_component(vectors + v * length, vectors + done * length, length);
        }
    }
}

static rf_status compute(const rf_kernel_args *args)
{
    const rf_tensor *x = args->in;
    size_t rows = rf_shape_product(x->shape, 0, x->shape.rank - 1);
    size_t columns = (size_t)x->shape.dims[x->shape.rank - 1];
    size_t down = rows < columns ? columns : 1, across = rows < columns ? 1 : rows;
    double *vectors = args->scratch;
    RF_FOR_FLOATS(x->dtype, {
        const element *from = x->data;
        element *to = args->out->data;
        for (size_t i = 0; i < rows * columns; i++)
            vectors[i / columns * down + i % columns * across] = from[i];
        orthonormalize(vectors, RF_MIN(rows, columns), RF_MAX(rows, columns));
        for (size_t i = 0; i < rows * columns; i++)
            to[i] = (element)vectors[i / columns * down + i % columns * across];
    });
    return RF_OK;
}

static const rf_op_def op_orthonormalize = {
    .name = "RfOrthonormalize",
    .symbol = "orthonormalize",
    .inputs = { { "x", "T", RF_FLOATS, 0 } },
    .n_outputs = 1,
    .flags = RF_OP_FOR_HOST,
    .infer = infer,
    .scratch_bytes = scratch_bytes,
    .compute = compute,
};
RF_REGISTER_OP(op_orthonormalize)

rf_value rf_orthonormalize(rf_graph *g, rf_value x)
{
    return rf_graph_add(g, &op_orthonormalize, NULL, &x, 1, NULL);
}
