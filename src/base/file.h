/* Paths, folders, and files that appear whole or not at all. Errors are RF_ERR_IO. */
#ifndef RF_BASE_FILE_H
#define RF_BASE_FILE_H

#include <limits.h>

#include "base/status.h"

typedef struct rf_path {
    char text[PATH_MAX];
} rf_path;

/* Fails if the path is too long. The arguments may point into `out`. */
rf_status rf_path_format(rf_path *out, const char *format, ...) RF_PRINTF(2, 3);

/* `path` as seen from the folder `base`, or from the current folder for NULL. */
rf_status rf_path_absolute(const char *base, const char *path, rf_path *out);

/* The folder that holds `path`; "." for a bare name. */
rf_status rf_path_parent(const char *path, rf_path *out);

bool rf_path_exists(const char *path);
bool rf_path_is_folder(const char *path);
bool rf_path_is_same(const char *a, const char *b); /* both exist, and are one file */

/* Like mkdir -p. */
rf_status rf_folder_create(const char *path);

/* Like rm -rf: follows no links, and a missing path is no error. */
rf_status rf_path_remove(const char *path);

/* Flushes a file, or a folder's entries, to the disk. */
rf_status rf_path_sync(const char *path);

/* Syncs `draft`, renames it to `path`, and syncs the parent. */
rf_status rf_path_commit(const char *draft, const char *path);

/* Replaces `path` atomically. */
rf_status rf_file_write(const char *path, const void *data, size_t size);

/* Reads at most `limit` bytes, or fails, and puts a NUL after them. Release *data with free(). */
rf_status rf_file_read(const char *path, size_t limit, char **data, size_t *size);

#endif
