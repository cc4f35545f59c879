/* Optimizer updates, in place and in one pass, for float32 and float64. Gradient descent,
 * momentum, Adagrad, plain RMSProp and Adam also take complex numbers.
 *
 * Each element's result depends on that element alone, so a tensor may be updated in pieces.
 * Denormal numbers count as zero: decaying state ends up among them, and they are slow. */
#ifndef RF_KERNELS_CPU_ELEMENTWISE_OPTIMIZER_UPDATE_H
#define RF_KERNELS_CPU_ELEMENTWISE_OPTIMIZER_UPDATE_H

#include "kernels/common/update_rule.h"
#include "rankflow/tensor.h"

/* For a variable that is stored in bfloat16. An updated element is rounded away from zero with the
 * probability that keeps its mean, by bits that follow from `stream`, its row's id and its column.
 */
typedef struct rf_stochastic_rounding {
    uint64_t stream;
    const rf_tensor *ids;         /* one for each row of the gradient */
    uint64_t first_id, id_stride; /* the row's id is first_id + ids[i] * id_stride */
} rf_stochastic_rounding;

typedef struct rf_update {
    rf_update_rule rule;
    rf_dtype dtype;
    void *variable, *slots[RF_MAX_SLOTS];
    const void *gradient;
    double _Complex scalars[RF_UPDATE_SCALARS];
    bool nesterov;
    bool keeps_slots;                       /* Adagrad: leaves the sum of squares as it is */
    const rf_stochastic_rounding *rounding; /* or NULL; only for rows, in float32 */
} rf_update;

void rf_update_elements(const rf_update *update, size_t count, int threads);

/* Applies row i of the gradient to row indices[i], in the order of i. Rows have `width` elements,
 * and the indices are in range, or negative for a row to pass over. */
void rf_update_rows(const rf_update *update, const rf_tensor *indices, size_t width, int threads);

#endif
