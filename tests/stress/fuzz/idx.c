#include "arrays.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    return read_array(data, size, "\0\0", 2);
}
