#include "kernels/gpu/weighted_sum.h"

#define LEFT_OUT (-1) /* in place of a term's factor */

RF_GPU_FUNCTION double add_weights(const rf_gpu_sum_params *p, double total)
{
    RF_UNROLL(1)
    for (int k = 0; k < p->n_terms; k++)
        total += *p->weights[k];
    return total;
}

RF_GPU_KERNEL(rf_gpu_add_weights, rf_gpu_sum_params)
{
    RF_EACH_ELEMENT (i, 1)
        *p->total = add_weights(p, p->first_term ? *p->total : 0);
}

RF_GPU_FUNCTION void refuse(const rf_gpu_sum_params *p, const rf_gpu_block *block, int why,
                            int term, double value)
{
    rf_gpu_fault fault = { (int64_t)p->first_term + term, why, value };
    rf_gpu_raise(&block->faults, fault);
}

RF_GPU_FUNCTION void check_weights(const rf_gpu_sum_params *p, const rf_gpu_block *block)
{
    RF_UNROLL(1)
    for (int k = 0; k < p->n_terms; k++)
        if (!(*p->weights[k] >= 0 && isfinite(*p->weights[k])))
            refuse(p, block, RF_GPU_BAD_WEIGHT, k, *p->weights[k]);
}

/* Blames the first term that is not finite at i, or else the sum. */
RF_GPU_FUNCTION void refuse_element(const rf_gpu_sum_params *p, const rf_gpu_block *block, size_t i)
{
    RF_UNROLL(1)
    for (int k = 0; k < p->n_terms; k++) {
        double value = 0;
        if (*p->weights[k] > 0)
            RF_GPU_FOR_FLOATS(p->dtype, value = ((const element *)p->terms[k])[i]);
        if (!isfinite(value))
            refuse(p, block, RF_GPU_TERM_NOT_FINITE, k, value);
    }
    if (p->is_last)
        refuse(p, block, RF_GPU_SUM_NOT_FINITE, 0, 0);
}

RF_GPU_FUNCTION void sum_integers(const rf_gpu_sum_params *p, const rf_gpu_block *block)
{
    RF_EACH_ELEMENT (i, p->count) {
        uint64_t sum = p->first_term ? (uint64_t)rf_gpu_load_integer(p->dtype, p->out, i) : 0;
        RF_UNROLL(1)
        for (int k = 0; k < p->n_terms; k++)
            sum += (uint64_t)rf_gpu_load_integer(p->dtype, p->terms[k], i);
        rf_gpu_store_integer(p->dtype, p->out, i, sum);
    }
}

/* Takes at least one block, so that the weights of empty terms are checked too. */
RF_GPU_KERNEL(rf_gpu_weighted_sum, rf_gpu_sum_params)
{
    RF_SHARED union {
        float float32[RF_GPU_MOST_TERMS + 1];
        double float64[RF_GPU_MOST_TERMS + 1];
    } shared;
    if (!rf_gpu_is_float(p->dtype))
        sum_integers(p, block);
    RF_GPU_FOR_FLOATS(p->dtype, {
        element *factors = (element *)&shared, *start = factors + RF_GPU_MOST_TERMS;
        RF_EACH_THREAD (t)
            if (t < p->n_terms) {
                double total = !p->is_weighted ? 1 : p->total ? *p->total : add_weights(p, 0);
                double weight = p->is_weighted ? *p->weights[t] : 1;
                factors[t] = weight == 0 ? LEFT_OUT : (element)(weight / total);
                if (t == 0) /* -0 leaves the first term as it is, but no terms give +0 */
                    *start = total == 0 ? 0 : (element)-0.0;
                if (t == 0 && p->is_weighted)
                    check_weights(p, block);
            }
        RF_EACH_ELEMENT (i, p->count) {
            element sum = p->first_term ? ((element *)p->out)[i] : *start;
            RF_UNROLL(4)
            for (int k = 0; k < p->n_terms; k++)
                if (factors[k] != LEFT_OUT)
                    sum += factors[k] * ((const element *)p->terms[k])[i];
            ((element *)p->out)[i] = sum;
            if (p->must_be_finite && !isfinite(sum))
                refuse_element(p, block, i);
        }
    });
}
