/* IDX, the format of MNIST: four bytes that give the type and the rank, 32 bits for each dimension,
 * and the elements. All numbers are big-endian. */
#ifndef RF_DATA_FORMATS_IDX_H
#define RF_DATA_FORMATS_IDX_H

#include "data/elements.h"
#include "data/formats/stream.h"

#define RF_IDX_MAGIC_SIZE 4

bool rf_idx_recognize(const uint8_t magic[RF_IDX_MAGIC_SIZE]);

/* From the start of a recognised file to its first element. `path` is for messages. */
rf_status rf_idx_read_header(const char *path, rf_stream *stream, rf_array_header *out);

#endif
