#include "data/csv/rounding.h"

/* Of the range of the middle half of the distinct numbers, which a stray value does not widen. This
 * lets the times of a year pass, in seconds, and not the dates of thirty years. */
#define NEGLIGIBLE 1e-5L

static int compare_numbers(const void *a, const void *b)
{
    long double x = *(const long double *)a, y = *(const long double *)b;
    return (x > y) - (x < y);
}

static void sort_distinct(rf_large_numbers *numbers)
{
    long double *at = numbers->at;
    if (!numbers->count)
        return;
    qsort(at, numbers->count, sizeof *at, compare_numbers);
    size_t count = 1;
    for (size_t i = 1; i < numbers->count; i++)
        if (at[i] != at[count - 1])
            at[count++] = at[i];
    numbers->count = count;
}

rf_status rf_large_numbers_add(rf_large_numbers *numbers, const rf_large_numbers *more)
{
    if (numbers->count + more->count > numbers->capacity) {
        sort_distinct(numbers);
        if (!rf_reserve(&numbers->at, &numbers->capacity, 2 * numbers->count + more->count,
                        sizeof *numbers->at))
            return RF_ERR_MEMORY;
    }
    for (size_t i = 0; i < more->count; i++)
        numbers->at[numbers->count++] = more->at[i];
    return RF_OK;
}

rf_status rf_check_rounding(rf_large_numbers *numbers)
{
    sort_distinct(numbers);
    const long double *at = numbers->at;
    const size_t count = numbers->count;
    if (!count)
        return RF_OK;

    const long double negligible = NEGLIGIBLE * (at[(count - 1) * 3 / 4] - at[count / 4]);
    for (size_t first = 0, i = 1; i < count; i++) {
        if ((float)at[i] != (float)at[first])
            first = i;
        else if (at[i] - at[first] > negligible)
            return rf_error(RF_ERR_FORMAT,
                            "%.19Lg and %.19Lg are one number in float32, which keeps about 7 "
                            "digits; subtract a base from the column (for dates, count the days), "
                            "make it a category if it holds ids, or set data.csv.allow_rounding to "
                            "true if the difference does not matter",
                            at[first], at[i]);
    }
    return RF_OK;
}
