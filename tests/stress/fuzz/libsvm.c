/* The first byte picks the options, and the rest is the file. */
#include "tables.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    return size ? read_records(&rf_libsvm_format, data[0], data + 1, size - 1) : -1;
}
