/* An input whose cells are lists of any length. One array has all their items in a row, and another
 * has where each cell's end. A batch is the lists' items, in a vector with room for the longest
 * that so many examples can have, and their spans: the start and the length of each. */
#ifndef RF_DATA_LISTS_H
#define RF_DATA_LISTS_H

#include "data/arrays/array.h"

/* The longest lists of some arrays. Zero it, and release `most_items` with free(). */
typedef struct rf_list_bounds {
    int64_t longest;     /* of one cell */
    int64_t *most_items; /* [n] is of any n examples, up to the largest batch */
} rf_list_bounds;

/* Raises the bounds to cover `ends`, which is int64 [examples] or [examples, columns]. */
rf_status rf_lists_measure(const rf_array *ends, int64_t largest_batch, rf_list_bounds *bounds);

/* Copies the lists of rows[0..count) to `out`, and their spans to `spans`. *n_items is the sum of
 * their lengths. Allocates nothing. */
rf_status rf_lists_read(const rf_array *items, const rf_array *ends, const int64_t *rows,
                        int64_t count, void *out, int64_t *spans, int64_t *n_items);

/* The first example in which two inputs' lists differ in length, or -1. Their `ends` have one
 * shape. */
rf_status rf_lists_compare(const rf_array *ends, const rf_array *other_ends, int64_t *out);

#endif
