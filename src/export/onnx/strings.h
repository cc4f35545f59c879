/* ONNX nodes that work on tensors of strings. As in file.h, failures are kept and give "". */
#ifndef RF_EXPORT_ONNX_STRINGS_H
#define RF_EXPORT_ONNX_STRINGS_H

#include "export/onnx/file.h"

/* For code that has a `file`. */
#define OP(op, ...) rf_onnx_add_node(file, op, RF_NAMES(__VA_ARGS__), NULL)
#define OP_WITH(op, attrs, ...) rf_onnx_add_node(file, op, RF_NAMES(__VA_ARGS__), attrs)
#define INTS(...) \
    rf_onnx_ints(file, RF_ARRAY_OF(int64_t, __VA_ARGS__), RF_COUNT_OF(int64_t, __VA_ARGS__))

/* Gives values[i] for the string names[i], and `otherwise` for the rest. Borrows the names. */
const char *rf_onnx_number_names(rf_onnx_file *file, const char *strings, rf_names names,
                                 const int64_t *values, int64_t otherwise);

/* Whether each string is matched, whole, by a pattern in RE2's syntax. The pattern is borrowed. */
const char *rf_onnx_match(rf_onnx_file *file, const char *strings, const char *pattern);

/* Whether each string has two characters that NFC would compose. With `accents_only`, the second
 * is one of U+0300 to U+033F. */
const char *rf_onnx_find_decomposed(rf_onnx_file *file, const char *strings, bool accents_only);

/* Cuts a vector of strings wherever one of the patterns matches, in turn, and drops empty parts.
 * Gives a matrix that is filled out with "". The pattern "" cuts between all characters. */
const char *rf_onnx_cut(rf_onnx_file *file, const char *strings, rf_names patterns);

/* A vector of strings, and the UTF-8 bytes of each as a row of int64 that ends with zeros. The
 * rows' length is a multiple of 8. */
typedef struct rf_onnx_spelling {
    const char *strings, *bytes;
} rf_onnx_spelling;

/* At least one string must not be empty. It adds a table of 2.4 MB, so spell all in one call. */
rf_onnx_spelling rf_onnx_spell(rf_onnx_file *file, const char *strings);

/* Of each string: its CRC-32, and what rf_name_key() gives. */
const char *rf_onnx_crc32(rf_onnx_file *file, rf_onnx_spelling names);
const char *rf_onnx_keys(rf_onnx_file *file, rf_onnx_spelling names);

/* Whether each string is a key that was a float, and may have lost digits. */
const char *rf_onnx_find_rounded_keys(rf_onnx_file *file, const char *strings);

#endif
