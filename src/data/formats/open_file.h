/* A regular file that is open for reading, with what it was like when it was opened. */
#ifndef RF_DATA_FORMATS_OPEN_FILE_H
#define RF_DATA_FORMATS_OPEN_FILE_H

#include <sys/stat.h>

#include "base/status.h"

typedef struct rf_open_file {
    const char *path; /* for messages */
    int fd;           /* -1 if it is closed */
    struct stat info;
} rf_open_file;

/* Makes `file` a second descriptor of the file that `fd` has open, and closes what it had. */
rf_status rf_open_file_share(rf_open_file *file, int fd);
void rf_open_file_close(rf_open_file *file);

/* Exactly `size` bytes. Any thread may call it. Errors: RF_ERR_IO, also at the end. */
rf_status rf_open_file_read(const rf_open_file *file, int64_t offset, void *data, size_t size);

/* Whether they describe one file, with one length and one time of modification. */
bool rf_same_version(const struct stat *a, const struct stat *b);

/* Fails, as rf_open_file_changed() does, if the file has been modified since it was opened. Gives
 * its present state in *now, unless that is NULL. */
rf_status rf_open_file_check(const rf_open_file *file, struct stat *now);

/* Returns RF_ERR_IO, with a message that the file has changed. */
rf_status rf_open_file_changed(const rf_open_file *file);

#endif
