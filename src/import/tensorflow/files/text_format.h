/* Protobuf's text format, as in a .pbtxt file. */
#ifndef RF_IMPORT_TENSORFLOW_TEXT_FORMAT_H
#define RF_IMPORT_TENSORFLOW_TEXT_FORMAT_H

#include <protobuf-c/protobuf-c.h>

#include "base/status.h"

/* The message that a file holds, by the first field of its head. NULL if that is not the text of a
 * GraphDef, a MetaGraphDef or a SavedModel. */
const ProtobufCMessageDescriptor *rf_text_format_recognize(const char *head, size_t size);

/* Gives the same message in the binary format; release *bytes with free(). Errors: RF_ERR_FORMAT,
 * with the line. */
rf_status rf_text_format_convert(const ProtobufCMessageDescriptor *type, const char *text,
                                 size_t size, void **bytes, size_t *n_bytes);

#endif
