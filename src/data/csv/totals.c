#include "data/csv/totals.h"

#include <math.h>

#include "data/elements.h"

#define TOLERANCE 1e-4 /* cells are rounded for display, and to float32 */
#define LEAST_ROWS 3   /* above the total */
#define LEAST_TERMS 6  /* in all the columns that add up */

static bool is_near(double number, double total)
{
    return fabs(number - total) <= TOLERANCE * fabs(total);
}

/* Counts the column's terms if its last number is their sum, and stands out among them. Otherwise
 * gives -1. A column that the last row leaves open, or at zero, counts for nothing, and so does
 * one that ends by doubling, as 1, 2, 4, 8 and so on all but add up to the next. */
static int64_t count_terms(const rf_values *values, size_t column, rf_rows rows)
{
    const size_t width = (size_t)rf_elements_per_row(values->all.shape);
    const float *numbers = (const float *)values->all.data + column;
    const size_t last = (size_t)(rows.first + rows.count) - 1;
    const double total = numbers[last * width];
    if (isnan(total) || total == 0 || is_near(2.0 * numbers[(last - 1) * width], total))
        return 0;
    double sum = 0;
    int64_t terms = 0;
    for (size_t row = (size_t)rows.first; row < last; row++) {
        const double number = numbers[row * width];
        if (fabs(number) >= fabs(total))
            return -1;
        sum += isnan(number) ? 0 : number;
        terms += !isnan(number) && number != 0;
    }
    return is_near(sum, total) ? terms : -1;
}

/* Some columns may have a mean or a label there, so it is enough that most add up. */
bool rf_last_row_is_total(rf_values *const *inputs, size_t n_inputs, rf_rows rows)
{
    if (rows.count <= LEAST_ROWS)
        return false;
    int64_t all_terms = 0, majority = 0;
    for (size_t i = 0; i < n_inputs; i++) {
        const rf_input_spec *spec = inputs[i]->spec;
        if (spec->type != RF_INPUT_NUMBER || spec->split || inputs[i]->is_list)
            continue;
        for (size_t j = 0; j < rf_input_columns(spec).count; j++) {
            const int64_t terms = count_terms(inputs[i], j, rows);
            all_terms += RF_MAX(terms, 0);
            majority += (terms > 0) - (terms < 0);
        }
    }
    return all_terms >= LEAST_TERMS && majority >= 0;
}
