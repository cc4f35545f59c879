#include "base/crc32c.h"

#include <endian.h>
#include <pthread.h>

static uint32_t table[256];

static void fill_table(void)
{
    for (uint32_t byte = 0; byte <= UINT8_MAX; byte++) {
        uint32_t crc = byte;
        for (int bit = 0; bit < 8; bit++)
            crc = crc >> 1 ^ (crc & 1 ? 0x82F63B78U : 0);
        table[byte] = crc;
    }
}

uint32_t rf_masked_crc32c(const void *data, size_t size)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, fill_table);
    uint32_t crc = UINT32_MAX;
    for (size_t i = 0; i < size; i++)
        crc = crc >> 8 ^ table[(crc ^ ((const uint8_t *)data)[i]) & 0xFF];
    crc = ~crc;
    return htole32((crc >> 15 | crc << 17) + 0xA282EAD8U);
}
