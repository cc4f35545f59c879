/* What one pass over all of an array's values finds. */
#ifndef RF_DATA_SURVEY_H
#define RF_DATA_SURVEY_H

#include "tensor/tensor.h"

typedef struct rf_survey {
    uint32_t checksum;                 /* of the dtype, the shape and the values */
    int64_t count;                     /* of the elements so far */
    int64_t first_nan, first_infinity; /* as indices of elements; -1 if there is none */
    double least, most;                /* no finite value lies outside them */
} rf_survey;

rf_survey rf_survey_begin(rf_dtype dtype, rf_shape shape);

/* Takes the next rows, and returns the CRC-32 of their bytes alone. */
uint32_t rf_survey_add(rf_survey *survey, const rf_tensor *rows);

/* The least and the most that a real dtype holds. */
void rf_dtype_range(rf_dtype dtype, double *least, double *most);

#endif
