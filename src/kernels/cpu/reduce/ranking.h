/* Statistics of the order of scores, for float32 and float64. */
#ifndef RF_KERNELS_CPU_REDUCE_RANKING_H
#define RF_KERNELS_CPU_REDUCE_RANKING_H

#include "tensor/tensor.h"

/* As rf_in_top_k(), with the labels in range. */
void rf_rows_in_top_k(const rf_tensor *scores, const rf_tensor *labels, int64_t k, uint8_t *out);

/* Ascending. `spare` is as long as `keys`. */
void rf_sort_keys(uint64_t *keys, size_t count, uint64_t *spare);

/* As rf_auc(), in linear time. `scratch` has room for two numbers per score. */
double rf_area_under_roc(const rf_tensor *scores, const uint8_t *positive, uint64_t *scratch);

#endif
