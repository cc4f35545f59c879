/* Large numbers that float32 merges. It has only every second whole number from 2^24 on, so it
 * takes the dates 20240311, 20240312 and 20240313 for one. */
#ifndef RF_DATA_CSV_ROUNDING_H
#define RF_DATA_CSV_ROUNDING_H

#include "base/memory.h"

/* One column's numbers from that size on, as they were written. Release `at` with free(). */
typedef RF_VECTOR(long double) rf_large_numbers;

/* Repeated numbers are dropped now and then, so that only distinct ones take memory. */
rf_status rf_large_numbers_add(rf_large_numbers *numbers, const rf_large_numbers *more);

/* Refuses numbers that become one float32 although their difference matters beside the spread of
 * the others. Sorts the numbers. The caller adds the place to a message. */
rf_status rf_check_rounding(rf_large_numbers *numbers);

#endif
