/* The first byte picks the options, and the rest is a CSV file whose cells are split. */
#include "tables.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    return size ? read_records(&rf_csv_format, data[0] | 8, data + 1, size - 1) : -1;
}
