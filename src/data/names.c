#include "data/names.h"

#include <glob.h>
#include <string.h>
#include <sys/stat.h>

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

rf_status rf_data_path_split(const char *path, rf_path *file, const char **name)
{
    *name = NULL;
    const char *colon = rf_path_exists(path) ? NULL : strchr(path, ':');
    for (; colon && colon[1]; colon = strchr(colon + 1, ':')) {
        RF_TRY(rf_path_format(file, "%.*s", (int)(colon - path), path));
        if (rf_path_exists(file->text) && !rf_path_is_folder(file->text)) {
            *name = colon + 1;
            return RF_OK;
        }
    }
    return rf_path_format(file, "%s", path);
}

bool rf_data_path_is_pipe(const char *path)
{
    rf_path file;
    const char *name;
    struct stat info;
    return rf_data_path_split(path, &file, &name) == RF_OK &&
           (strcmp(file.text, "-") == 0 || (stat(file.text, &info) == 0 && S_ISFIFO(info.st_mode)));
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

/* Adds the files that match the pattern's first `length` bytes, each with the rest of it. */
static rf_status add_matches(const char *pattern, size_t length, rf_pool *pool, paths *found)
{
    const char *start = rf_pool_format(pool, "%.*s", (int)length, pattern);
    const char *escaped = start ? with_folders_escaped(pool, start) : NULL;
    if (!escaped)
        return RF_ERR_MEMORY;
    glob_t matches = { 0 };
    if (glob(escaped, GLOB_NOSORT, NULL, &matches) == 0)
        rf_sort_names((const char **)matches.gl_pathv, matches.gl_pathc);
    rf_status status = RF_OK;
    for (size_t i = 0; i < matches.gl_pathc && status == RF_OK; i++) {
        const char *path = rf_pool_format(pool, "%s%s", matches.gl_pathv[i], pattern + length);
        status = path && RF_PUSH(*found, path) ? RF_OK : RF_ERR_MEMORY;
    }
    globfree(&matches);
    return status;
}

static rf_status expand(const char *pattern, rf_pool *pool, paths *found)
{
    rf_path file;
    const char *name;
    RF_TRY(rf_data_path_split(pattern, &file, &name));
    if (!strpbrk(pattern, WILDCARDS) || rf_path_exists(file.text))
        return RF_PUSH(*found, pattern) ? RF_OK : RF_ERR_MEMORY;
    size_t before = found->count;
    for (size_t length = strlen(pattern); length && found->count == before; length--)
        if (!pattern[length] || pattern[length] == ':')
            RF_TRY(add_matches(pattern, length, pool, found));
    return found->count > before ? RF_OK
                                 : rf_error(RF_ERR_NOT_FOUND, "no file matches %s", pattern);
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
