/* NumPy's .npy: a magic string, a version, a Python dict with the type, order and shape, and the
 * elements. */
#ifndef RF_DATA_FORMATS_NPY_H
#define RF_DATA_FORMATS_NPY_H

#include "data/elements.h"
#include "data/formats/stream.h"

#define RF_NPY_MAGIC "\x93NUMPY"

/* From the start of the stream to its first element. `path` is for messages. */
rf_status rf_npy_read_header(const char *path, rf_stream *stream, rf_array_header *out);

/* For row-major elements. The kind may also be 'U', whose size counts characters. */
void rf_npy_write_header(FILE *file, rf_element_type type, rf_shape shape);

/* All of a .npy file, which may also hold a scalar, no elements or complex numbers. The data lives
 * in `pool`. (In source.c, with the other readers of elements.) */
rf_status rf_npy_read(const char *path, rf_pool *pool, rf_tensor *out);

#endif
