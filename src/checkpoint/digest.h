/* Checksums of whole files. */
#ifndef RF_CHECKPOINT_DIGEST_H
#define RF_CHECKPOINT_DIGEST_H

#include "base/status.h"

typedef struct rf_digest {
    int64_t bytes, crc32;
} rf_digest;

rf_status rf_digest_file(const char *path, rf_digest *out);

/* Errors: RF_ERR_FORMAT if the file is missing or differs. */
rf_status rf_digest_check(const char *path, rf_digest expected);

/* A file that no other lists carries its own checksum, in a last line that HDF5 ignores. It can be
 * checked before HDF5 parses anything. This appends it, and flushes the file to the disk. */
rf_status rf_seal_append(const char *path);

/* Errors: RF_ERR_FORMAT if the file has a seal, and does not match it. */
rf_status rf_seal_check(const char *path, bool *sealed);

/* Of an HDF5 file with no seal: whether something is left where one was. An edit through HDF5
 * leaves nothing there, so that shows damage. */
bool rf_seal_is_marred(const char *path);

#endif
