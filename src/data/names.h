/* Lists of texts: paths, columns, categories. */
#ifndef RF_DATA_NAMES_H
#define RF_DATA_NAMES_H

#include "base/file.h"
#include "base/memory.h"

/* It owns nothing. */
typedef struct rf_names {
    const char *const *at;
    size_t count;
} rf_names;

bool rf_names_equal(rf_names a, rf_names b);

/* By their bytes, which for UTF-8 is by code point, in any locale. */
void rf_sort_names(const char **names, size_t count);

/* Gives the FILE of FILE:NAME, and NAME or NULL. A path that exists stands for itself. */
rf_status rf_data_path_split(const char *path, rf_path *file, const char **name);

/* Whether the FILE of a path is a pipe, or "-" for stdin. Only one process can read it. */
bool rf_data_path_is_pipe(const char *path);

/* Turns paths and shell patterns into files. It keeps their order, and sorts each one's matches. A
 * path that exists stands for itself. PATTERN:NAME gives FILE:NAME for each match. `pool` owns the
 * result.
 *
 * Errors: RF_ERR_NOT_FOUND if a pattern matches nothing. */
rf_status rf_patterns_expand(rf_names patterns, rf_pool *pool, rf_names *out);

#endif
