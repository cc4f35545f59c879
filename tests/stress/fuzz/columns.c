/* The copy of columns that rf_data_write() makes. The first byte picks the options, and the rest is
 * the file. */
#include <string.h>

#include "tables.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static const char start[] = "\211rankflow";
    if (size < sizeof start || memcmp(data + 1, start, strlen(start)) != 0)
        return -1;
    return read_records(NULL, data[0], data + 1, size - 1);
}
