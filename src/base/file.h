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

/* What follows the last slash. */
const char *rf_path_name(const char *path);

/* The absolute path of the file that writing to `path` would reach, with every symbolic link
 * followed. The file need not exist, but its folder must. */
rf_status rf_path_resolve(const char *path, rf_path *out);

bool rf_path_exists(const char *path);
bool rf_path_is_folder(const char *path);
bool rf_path_is_same(const char *a, const char *b); /* both exist, and are one file */
bool rf_path_is_open_as(const char *path, int fd);  /* it still names that open file */

/* Like mkdir -p. */
rf_status rf_folder_create(const char *path);

/* Like rm -rf: follows no links, and a missing path is no error. */
rf_status rf_path_remove(const char *path);

/* Flushes a file, or a folder's entries, to the disk. */
rf_status rf_path_sync(const char *path);

/* Syncs `draft`, renames it to `path`, and syncs the parent. */
rf_status rf_path_commit(const char *draft, const char *path);

#define RF_DRAFT_SUFFIX ".partial"

/* A file that is written under another name, and takes its own only once it is whole. */
typedef struct rf_file_draft {
    rf_path path; /* write here; empty unless the draft has begun */
    rf_path target;
    bool is_stream; /* the target is a device or a pipe, which gets a copy */
} rf_file_draft;

typedef enum rf_links {
    RF_FOLLOW_LINKS,  /* for a file that the user named */
    RF_REPLACE_LINKS, /* for a file whose name we chose, which must not reach anyone else's */
} rf_links;

/* Makes an empty file that nobody else uses, with the permissions of the file it will replace. */
rf_status rf_file_draft_begin(const char *target, rf_links links, rf_file_draft *out);

/* Puts the draft in its target's place if `status` is RF_OK, and otherwise removes it. Returns
 * `status` if that is a failure, and otherwise its own. Harmless if the draft has not begun. */
rf_status rf_file_draft_finish(rf_file_draft *draft, rf_status status);

/* Replaces `path` through a draft. */
rf_status rf_file_replace(const char *path, rf_links links, const void *data, size_t size);

/* The same for a file that the user named. */
rf_status rf_file_write(const char *path, const void *data, size_t size);

/* Whether writing to it reaches a device, a pipe or an open descriptor, as /dev/stdout does. */
bool rf_path_is_stream(const char *path);

/* Reads at most `limit` bytes, or fails, and puts a NUL after them. Release *data with free(). */
rf_status rf_file_read(const char *path, size_t limit, char **data, size_t *size);

#endif
