/* IDX, the format of MNIST: four bytes that give the type and the rank, 32 bits for each dimension,
 * and the elements. All numbers are big-endian. */
#ifndef RF_DATA_IDX_H
#define RF_DATA_IDX_H

#include "data/stream.h"
#include "tensor/tensor.h"

#define RF_IDX_MAGIC_SIZE 4

bool rf_idx_recognize(const uint8_t magic[RF_IDX_MAGIC_SIZE]);

/* Reads what follows `magic`, to the end of the file. Release out->data with free(). */
rf_status rf_idx_read(const char *path, const uint8_t magic[RF_IDX_MAGIC_SIZE], rf_stream *stream,
                      rf_tensor *out);

#endif
