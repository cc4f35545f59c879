#include "data/names.h"

#include <glob.h>
#include <string.h>

#include "base/file.h"

#define WILDCARDS "*?["

typedef RF_VECTOR(const char *) paths;

bool rf_names_equal(rf_names a, rf_names b)
{
    for (size_t i = 0; i < RF_MIN(a.count, b.count); i++)
        if (strcmp(a.at[i], b.at[i]) != 0)
            return false;
    return a.count == b.count;
}

static int compare_names(const void *a, const void *b)
{
    return strcmp(*(const char *const *)a, *(const char *const *)b);
}

void rf_sort_names(const char **names, size_t count)
{
    qsort(names, count, sizeof *names, compare_names);
}

/* The folders that exist are meant as they are, even with brackets in their names. */
static const char *with_folders_escaped(rf_pool *pool, const char *pattern)
{
    char *start = rf_pool_format(pool, "%s", pattern);
    char *escaped = rf_pool_alloc(pool, 2 * strlen(pattern) + 1, 1);
    if (!start || !escaped)
        return NULL;
    do {
        char *slash = strrchr(start, '/');
        *(slash ? slash : start) = '\0';
    } while (*start && !rf_path_is_folder(start));
    for (size_t i = 0, length = 0, literal = strlen(start); pattern[i]; i++) {
        if (i < literal && strchr(WILDCARDS "\\", pattern[i]))
            escaped[length++] = '\\';
        escaped[length++] = pattern[i];
    }
    return escaped;
}

static rf_status expand(const char *pattern, rf_pool *pool, paths *found)
{
    if (!strpbrk(pattern, WILDCARDS) || rf_path_exists(pattern))
        return RF_PUSH(*found, pattern) ? RF_OK : RF_ERR_MEMORY;
    const char *escaped = with_folders_escaped(pool, pattern);
    if (!escaped)
        return RF_ERR_MEMORY;
    glob_t matches = { 0 };
    rf_status status = RF_OK;
    if (glob(escaped, GLOB_NOSORT, NULL, &matches) != 0)
        status = rf_error(RF_ERR_NOT_FOUND, "no file matches %s", pattern);
    else
        rf_sort_names((const char **)matches.gl_pathv, matches.gl_pathc);
    for (size_t i = 0; i < matches.gl_pathc && status == RF_OK; i++) {
        const char *path = rf_pool_format(pool, "%s", matches.gl_pathv[i]);
        status = path && RF_PUSH(*found, path) ? RF_OK : RF_ERR_MEMORY;
    }
    globfree(&matches);
    return status;
}

rf_status rf_patterns_expand(rf_names patterns, rf_pool *pool, rf_names *out)
{
    paths found = { 0 };
    rf_status status = RF_OK;
    for (size_t i = 0; i < patterns.count && status == RF_OK; i++)
        status = expand(patterns.at[i], pool, &found);
    if (status == RF_OK) {
        *out =
            (rf_names){ rf_pool_copy(pool, found.at, found.count, sizeof *found.at), found.count };
        status = out->at ? RF_OK : RF_ERR_MEMORY;
    }
    free(found.at);
    return status;
}
