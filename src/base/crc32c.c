#include "base/crc32c.h"

#include <endian.h>
#include <pthread.h>
#include <string.h>

/* table[n] is for a byte that n more follow, so that eight are taken at a time. */
static uint32_t table[8][256];

static void fill_table(void)
{
    for (uint32_t byte = 0; byte <= UINT8_MAX; byte++) {
        uint32_t crc = byte;
        for (int n = 0; n < 8; n++) {
            for (int bit = 0; bit < 8; bit++)
                crc = crc >> 1 ^ (crc & 1 ? 0x82F63B78U : 0);
            table[n][byte] = crc;
        }
    }
}

uint32_t rf_crc32c(uint32_t crc, const void *data, size_t size)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, fill_table);
    const uint8_t *at = data;
    crc = ~crc;
    for (uint64_t word; size >= sizeof word; at += sizeof word, size -= sizeof word) {
        memcpy(&word, at, sizeof word);
        word = le64toh(word) ^ crc;
        crc = 0;
#pragma GCC unroll 8
        for (int n = 0; n < 8; n++)
            crc ^= table[7 - n][word >> 8 * n & 0xFF];
    }
    for (size_t i = 0; i < size; i++)
        crc = crc >> 8 ^ table[0][(crc ^ at[i]) & 0xFF];
    return ~crc;
}

uint32_t rf_crc32c_mask(uint32_t crc)
{
    return (crc >> 15 | crc << 17) + 0xA282EAD8U;
}

uint32_t rf_masked_crc32c(const void *data, size_t size)
{
    return htole32(rf_crc32c_mask(rf_crc32c(0, data, size)));
}
