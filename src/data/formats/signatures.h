/* What a file's first bytes say it is, apart from the arrays that we read. A `head` is as a stream
 * keeps it: 1,024 bytes and a NUL, with zeros where the file is shorter. */
#ifndef RF_DATA_FORMATS_SIGNATURES_H
#define RF_DATA_FORMATS_SIGNATURES_H

#include "base/status.h"

bool rf_starts_as_zip(const uint8_t *head);
bool rf_starts_as_parquet(const uint8_t *head);
bool rf_starts_as_tfrecord(const uint8_t *head);

/* Whether it is an archive, a compressed file, HDF5 or Parquet, which are not read from within
 * another. */
bool rf_needs_own_file(const uint8_t *head);

/* Errors: RF_ERR_FORMAT, with the format's name and a way to convert it, for a format that we know
 * and do not read. */
rf_status rf_refuse_foreign_format(const char *path, const uint8_t *head);

/* The same for formats that are zip archives, by the name of any one member. */
rf_status rf_refuse_foreign_member(const char *path, const char *member);

#endif
