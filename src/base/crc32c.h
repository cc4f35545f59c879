/* The checksum of TensorFlow's record files. */
#ifndef RF_BASE_CRC32C_H
#define RF_BASE_CRC32C_H

#include <stddef.h>
#include <stdint.h>

/* CRC-32C, rotated and shifted as TensorFlow masks it, in the byte order of those files. */
uint32_t rf_masked_crc32c(const void *data, size_t size);

#endif
