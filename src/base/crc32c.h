/* The checksum of TensorFlow's record files and checkpoints. */
#ifndef RF_BASE_CRC32C_H
#define RF_BASE_CRC32C_H

#include <stddef.h>
#include <stdint.h>

/* CRC-32C, going on from that of the bytes before, or from 0. */
uint32_t rf_crc32c(uint32_t crc, const void *data, size_t size);

/* Rotated and shifted, as TensorFlow stores it. */
uint32_t rf_crc32c_mask(uint32_t crc);

/* Both at once, in the byte order of those files. */
uint32_t rf_masked_crc32c(const void *data, size_t size);

#endif
