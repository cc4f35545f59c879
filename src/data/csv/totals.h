/* A last row that sums up the others, as spreadsheets have it, reads as a valid example. */
#ifndef RF_DATA_CSV_TOTALS_H
#define RF_DATA_CSV_TOTALS_H

#include "data/values.h"

/* Whether the inputs' last row has the sums of their rows from `first` on, in too many places for
 * chance. */
bool rf_last_row_is_total(rf_values *const *inputs, size_t n_inputs, int64_t first);

#endif
