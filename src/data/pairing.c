#include "data/pairing.h"

#include <inttypes.h>
#include <string.h>

#define REMEDY "list the files in order, or give their numbers the same number of digits"

static int64_t total(rf_file_list list)
{
    int64_t sum = 0;
    for (size_t i = 0; i < list.files.count; i++)
        sum += list.lengths[i];
    return sum;
}

static bool is_listed(rf_file_list list, size_t index)
{
    for (size_t i = 0; i < list.patterns.count; i++)
        if (strcmp(list.patterns.at[i], list.files.at[index]) == 0)
            return true;
    return false;
}

/* Whether sorting by bytes has put the file after one with a larger number, as part-2 after
 * part-10. Where a new pattern starts, the bytes may go back too, and that is as it was meant. */
static bool steps_back(rf_file_list list, size_t index)
{
    if (!index || index >= list.files.count)
        return false;
    const char *before = list.files.at[index - 1], *file = list.files.at[index];
    return strcmp(before, file) < 0 && strverscmp(before, file) > 0 && !is_listed(list, index);
}

static rf_status check_order(rf_file_list a, rf_file_list b)
{
    for (size_t i = 1; i < a.files.count; i++)
        if (steps_back(a, i) && !(a.files.count == b.files.count && steps_back(b, i)))
            return rf_error(RF_ERR_SHAPE,
                            "%s is sorted before %s, but \"%s\" (%s) is not in that order, so "
                            "their rows may not belong together; " REMEDY,
                            a.files.at[i - 1], a.files.at[i], b.input, b.summary);
    return RF_OK;
}

rf_status rf_check_pairing(rf_file_list a, rf_file_list b)
{
    if (total(a) != total(b))
        return rf_error(RF_ERR_SHAPE,
                        "inputs differ in length: %s has %" PRId64
                        " examples, but \"%s\" (%s) has %" PRId64,
                        a.summary, total(a), b.input, b.summary, total(b));
    for (size_t i = 0; a.files.count == b.files.count && i < a.files.count; i++)
        if (a.lengths[i] != b.lengths[i])
            return rf_error(RF_ERR_SHAPE,
                            "inputs differ in length: %s has %" PRId64 " examples, but %s, its "
                            "partner for \"%s\", has %" PRId64 "; " REMEDY,
                            a.files.at[i], a.lengths[i], b.files.at[i], b.input, b.lengths[i]);
    RF_TRY(check_order(a, b));
    return check_order(b, a);
}
