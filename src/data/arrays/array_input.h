/* What an input's keys mean for arrays: names, missing values and `fill`. A missing number is NaN.
 */
#ifndef RF_DATA_ARRAY_INPUT_H
#define RF_DATA_ARRAY_INPUT_H

#include "data/values.h"

/* Reads a category's or a hash's names: text, or whole numbers, which are named in decimal. Sets
 * lengths[i] to the examples in files.at[i]. */
rf_status rf_values_from_arrays(rf_values *values, rf_names files, int64_t *lengths);

/* Waits for the array, and refuses an infinity, or a missing value that the input does not fill. */
rf_status rf_array_input_check(const rf_input_spec *spec, rf_array *array);

/* The mean of each element of an example over those rows, apart from the missing values. */
rf_status rf_array_input_average(const rf_input_spec *spec, const rf_array *array,
                                 const int64_t *rows, int64_t count, float *means);

/* Replaces an array of floats, as integers with gaps are stored, by one of int64 that is filled. */
rf_status rf_array_input_to_integers(const rf_input_spec *spec, rf_array **array);

#endif
