/* Predictions, written batch by batch as CSV, JSON, .npy or HDF5. */
#ifndef RF_DATA_OUTPUT_H
#define RF_DATA_OUTPUT_H

#include "data/values.h"

typedef struct rf_output rf_output;

typedef struct rf_output_options {
    const char *path; /* its extension picks the format; NULL for stdout */
    bool json;        /* on stdout, rather than CSV */

    /* Of all examples. One of the two may have rank 0, and is then left out. */
    rf_shape values, classes;
    const rf_vocabulary *names; /* of the classes; if it is empty, they are numbers */
    rf_names columns; /* of an example's values in CSV; if there are none, they are numbered */

    const rf_values *kept; /* columns of the data, to put before the results */
    size_t n_kept;
} rf_output_options;

/* Borrows what the options point to. Errors: RF_ERR_ARGUMENT for the extension; RF_ERR_IO. */
rf_status rf_output_open(const rf_output_options *options, rf_output **out);

/* Appends `count` examples. */
rf_status rf_output_write(rf_output *output, const float *values, const int64_t *classes,
                          int64_t count);

/* The file appears only now, and only if `status` is RF_OK. Returns `status`, with its message, if
 * that is a failure, and otherwise its own. NULL is harmless. */
rf_status rf_output_close(rf_output *output, rf_status status);

#endif
