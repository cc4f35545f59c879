/* A routine of linalg.h for each matrix of a batch. One thread does a whole matrix, so the results
 * have the same bits for any number of threads. */
#ifndef RF_KERNELS_CPU_LINALG_BATCH_H
#define RF_KERNELS_CPU_LINALG_BATCH_H

#include "kernels/cpu/linalg/linalg.h"

typedef struct rf_linalg_batch {
    rf_linalg_routine *routine;
    rf_linalg_problem all; /* with batch axes; those of a and b broadcast */
    rf_shape axes;         /* the outputs' batch axes. An output that is not wanted has no dtype */
    int threads;
} rf_linalg_batch;

size_t rf_linalg_batch_scratch(const rf_linalg_batch *batch);

/* Errors: RF_ERR_NUMERIC, for the first matrix that has no answer. */
rf_status rf_linalg_batch_run(const rf_linalg_batch *batch, void *scratch);

#endif
