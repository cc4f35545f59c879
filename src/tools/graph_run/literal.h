/* Tensors written out on a command line: 3.3, true, or [[1, 2], [3, 4]]. */
#ifndef RF_TOOLS_GRAPH_RUN_LITERAL_H
#define RF_TOOLS_GRAPH_RUN_LITERAL_H

#include "tensor/tensor.h"

/* Whether the text is meant as one. A path that exists is not. */
bool rf_is_literal(const char *text);

/* Refuses a value that `dtype` cannot hold, though floats are rounded. The data lives in `pool`. */
rf_status rf_literal_read(const char *text, rf_dtype dtype, rf_pool *pool, rf_tensor *out);

#endif
