/* A temporary file that the ranks of one host fill once and then share.
 *
 * They meet at a name in $TMPDIR. The first to lock the file fills it and removes the name, while
 * the others wait with it open. So it is gone with the last of them, however they end. */
#ifndef RF_DATA_SCRATCH_H
#define RF_DATA_SCRATCH_H

#include "base/status.h"

/* Writes all of the file, in order, with rf_scratch_append(). */
typedef rf_status rf_scratch_filler(const void *context, int fd);

/* `key` stands for the contents, which are `size` bytes. The caller closes *fd. */
rf_status rf_scratch_open(uint64_t key, size_t size, rf_scratch_filler *fill, const void *context,
                          int *fd);

rf_status rf_scratch_append(int fd, const void *data, size_t size);

#endif
