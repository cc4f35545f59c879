/* Histograms whose counts do not depend on how the numbers were split up.
 *
 * The buckets' width is the smallest power of two that lets them span the numbers, and their edges
 * are its multiples. So a part's buckets always fit whole into those of the whole. */
#ifndef RF_KERNELS_CPU_REDUCE_HISTOGRAM_H
#define RF_KERNELS_CPU_REDUCE_HISTOGRAM_H

#include "tensor/tensor.h"

#define RF_HISTOGRAM_BUCKETS 64

/* Empty when zeroed. All doubles, so that it can be a tensor. */
typedef struct rf_histogram {
    double count, min, max, sum, sum_squares; /* of the finite numbers; the others are left out */
    double width;
    double buckets[RF_HISTOGRAM_BUCKETS]; /* the first holds `min` */
} rf_histogram;

/* `x` is real. */
void rf_histogram_add(rf_histogram *histogram, const rf_tensor *x);
void rf_histogram_merge(rf_histogram *histogram, const rf_histogram *other);

/* Where a bucket ends, and the next begins. */
double rf_histogram_limit(const rf_histogram *histogram, size_t bucket);

#endif
