#include "kernels/gpu/reduce/pair_dots.h"

RF_GPU_FUNCTION size_t tensor_of(const rf_gpu_pair_dots_params *p, size_t vector)
{
    size_t t = 0;
    while (p->firsts[t + 1] <= vector)
        t++;
    return t;
}

/* Of the vector's first element in its tensor. */
RF_GPU_FUNCTION size_t offset_of(const rf_gpu_pair_dots_params *p, size_t t, size_t example,
                                 size_t vector)
{
    return (example * (p->firsts[t + 1] - p->firsts[t]) + vector - p->firsts[t]) * p->dim;
}

RF_GPU_FUNCTION size_t pair_of(const rf_gpu_pair_dots_params *p, size_t example, size_t i, size_t k)
{
    size_t later = i > k ? i : k;
    return example * (p->n * (p->n - 1) / 2) + later * (later - 1) / 2 + (i + k - later);
}

RF_GPU_KERNEL(rf_gpu_pair_dots, rf_gpu_pair_dots_params)
{
    RF_GPU_FOR_FLOATS(
        p->dtype, RF_EACH_ELEMENT (at, p->batch * p->n * p->n) {
            size_t k = at % p->n, i = at / p->n % p->n, example = at / p->n / p->n;
            if (k < i) {
                size_t s = tensor_of(p, i), t = tensor_of(p, k);
                const element *x = (const element *)p->vectors[s] + offset_of(p, s, example, i);
                const element *y = (const element *)p->vectors[t] + offset_of(p, t, example, k);
                element sum = 0;
                for (size_t c = 0; c < p->dim; c++)
                    sum += x[c] * y[c];
                ((element *)p->dots)[pair_of(p, example, i, k)] = sum;
            }
        });
}

RF_GPU_KERNEL(rf_gpu_pair_dots_grad, rf_gpu_pair_dots_params)
{
    RF_GPU_FOR_FLOATS(
        p->dtype, RF_EACH_ELEMENT (at, p->batch * p->n * p->dim) {
            size_t c = at % p->dim, i = at / p->dim % p->n, example = at / p->dim / p->n;
            element sum = 0;
            for (size_t t = 0; t < p->n_tensors; t++)
                for (size_t k = p->firsts[t]; k < p->firsts[t + 1]; k++)
                    if (k != i)
                        sum += ((const element *)p->dots)[pair_of(p, example, i, k)] *
                               ((const element *)p->vectors[t])[offset_of(p, t, example, k) + c];
            size_t s = tensor_of(p, i);
            ((element *)p->gradients[s])[offset_of(p, s, example, i) + c] = sum;
        });
}
