#include "arrays.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    return read_array(data, size, "\x93NUMPY", 6);
}
