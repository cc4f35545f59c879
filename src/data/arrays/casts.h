/* Whether an input's values survive a cast to the dtype in which the model takes them. */
#ifndef RF_DATA_CASTS_H
#define RF_DATA_CASTS_H

#include "data/arrays/array.h"

/* Refuses a value that lies outside the range of `dtype`, and names its place. */
rf_status rf_check_range(rf_array *array, rf_dtype dtype);

/* Refuses large numbers that float32 merges, by the rule for a table's columns. Each element of an
 * example is a column. */
rf_status rf_check_float32_precision(rf_array *array);

#endif
