/* NumPy's .npy: a magic string, a version, a Python dict with the type, order and shape, and the
 * elements. */
#ifndef RF_DATA_FORMATS_NPY_H
#define RF_DATA_FORMATS_NPY_H

#include "data/elements.h"
#include "data/formats/stream.h"

#define RF_NPY_MAGIC "\x93NUMPY"

/* From the start of the stream to its first element. Text has the kind 'S', or 'U' for UTF-32, and
 * its size in bytes. `path` is for messages. */
rf_status rf_npy_read_header(const char *path, rf_stream *stream, rf_array_header *out);

/* For row-major elements. The kind may also be 'U', whose size counts characters. */
void rf_npy_write_header(FILE *file, rf_element_type type, rf_shape shape);

#endif
