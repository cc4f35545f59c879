/* Within a function a tensor is "node:name:index", with the name that the op has for an output or
 * for a list of them. Those names are in TensorFlow's code and not in its files. */
#ifndef RF_IMPORT_TENSORFLOW_OUTPUT_NAMES_H
#define RF_IMPORT_TENSORFLOW_OUTPUT_NAMES_H

#include "base/status.h"

/* The index of the op's first output of that name, which has `length` characters. Any name will do
 * for an op that we lack, or that has only one. */
rf_status rf_output_index(const char *op, const char *name, size_t length, size_t *out);

#endif
