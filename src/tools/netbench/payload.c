#include "tools/netbench/payload.h"

#include <string.h>

static uint64_t word_at(uint64_t seed, size_t offset)
{
    uint64_t x = (seed * 0xD1342543DE82EF95U + offset + 1) * 0x9E3779B97F4A7C15U;
    return (x ^ x >> 29) | 0x0101010101010101U;
}

void rf_payload_fill(void *data, size_t bytes, uint64_t seed)
{
    size_t at = 0;
    for (uint64_t word; at + sizeof word <= bytes; at += sizeof word) {
        word = word_at(seed, at);
        memcpy((char *)data + at, &word, sizeof word);
    }
    uint64_t last = word_at(seed, at);
    memcpy((char *)data + at, &last, bytes - at);
}

rf_status rf_payload_check(const rf_channel *channel, int rank, uint64_t seed)
{
    const char *data = channel->spec.data;
    size_t bytes = channel->spec.capacity, at = 0;
    for (uint64_t word; at + sizeof word <= bytes; at += sizeof word) {
        memcpy(&word, data + at, sizeof word);
        if (word != word_at(seed, at))
            break;
    }
    const uint64_t expected = word_at(seed, at);
    for (size_t i = 0; i < sizeof expected && at + i < bytes; i++)
        if (data[at + i] != ((const char *)&expected)[i])
            return rf_error(RF_ERR_NETWORK,
                            "a message of %zu bytes from rank %d to rank %d arrived damaged, first "
                            "at byte %zu",
                            bytes, channel->spec.peer, rank, at + i);
    return RF_OK;
}
