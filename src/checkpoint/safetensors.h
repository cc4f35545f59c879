/* Reading Hugging Face's safetensors files: the length of a header, as 8 bytes; the header, a JSON
 * object with each tensor's dtype, shape and place; and the elements, row-major and little-endian.
 */
#ifndef RF_CHECKPOINT_SAFETENSORS_H
#define RF_CHECKPOINT_SAFETENSORS_H

#include "checkpoint/format.h"

typedef struct rf_safetensors rf_safetensors;

/* Whether the file is named as one, or starts as one. */
bool rf_safetensors_recognize(const char *path);

/* Lists the tensors, with float32 for those of 16 bits. `pool` owns all, and `path` is borrowed.
 * Close *out even after a failure. */
rf_status rf_safetensors_open(const char *path, rf_pool *pool, rf_safetensors **out,
                              rf_contents *contents);
void rf_safetensors_close(rf_safetensors *file);

/* Fills `rows` from row `first` on of contents->tensors[index], whose dtype they must have, or
 * float32 for float64. */
rf_status rf_safetensors_read_rows(const rf_safetensors *file, size_t index, int64_t first,
                                   const rf_tensor *rows);

#endif
