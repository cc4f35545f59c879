/* Temporary files in $TMPDIR. They have no name, so they go with their last user, however it ends.
 */
#ifndef RF_DATA_SCRATCH_H
#define RF_DATA_SCRATCH_H

#include "base/memory.h"

/* A file that is being filled. */
typedef struct rf_scratch {
    int fd;
    int64_t size;
    int listener;           /* at which other ranks ask for the file; -1 if it is not shared */
    RF_VECTOR(int) waiters; /* their sockets */
} rf_scratch;

/* A file for this process alone. The caller closes out->fd. */
rf_status rf_scratch_create(rf_scratch *out);

rf_status rf_scratch_append(rf_scratch *scratch, const void *data, size_t size);

/* The same at any offset. */
rf_status rf_scratch_write(rf_scratch *scratch, int64_t offset, const void *data, size_t size);

/* Writes all of the file, with those two. */
typedef rf_status rf_scratch_filler(const void *context, rf_scratch *scratch);

/* A file that the first of a host's ranks fills, while those that ask for the same `key` wait for
 * it. The caller closes *fd, which is -1 after a failure. */
rf_status rf_scratch_share(uint64_t key, rf_scratch_filler *fill, const void *context, int *fd);

#endif
