/* A last row that sums up the others, as spreadsheets have it, reads as a valid example. */
#ifndef RF_DATA_CSV_TOTALS_H
#define RF_DATA_CSV_TOTALS_H

#include "data/values.h"

/* Whether the last of those rows has the sums of the others, in too many places for chance. */
bool rf_last_row_is_total(rf_values *const *inputs, size_t n_inputs, rf_rows rows);

#endif
