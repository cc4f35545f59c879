/* The first byte picks the options, and the rest is the file. Its checksums are mended first, or
 * hardly any change would get past them. */
#include <endian.h>
#include <string.h>

#include "base/crc32c.h"
#include "tables.h"

#define CHECKSUM sizeof(uint32_t)

static uint8_t *mend(uint8_t *bytes, size_t size)
{
    const uint32_t checksum = rf_masked_crc32c(bytes, size);
    return mempcpy(bytes + size, &checksum, CHECKSUM);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    if (!size)
        return -1;
    uint8_t *file = rf_alloc(--size, 1), *end = file + size;
    memcpy(file, data + 1, size);
    uint64_t length;
    for (uint8_t *at = file; (size_t)(end - at) >= sizeof length + 2 * CHECKSUM;) {
        memcpy(&length, at, sizeof length);
        at = mend(at, sizeof length);
        if (le64toh(length) > (size_t)(end - at) - CHECKSUM)
            break;
        at = mend(at, le64toh(length));
    }
    const int result = read_records(&rf_tfrecord_format, data[0], file, size);
    free(file);
    return result;
}
