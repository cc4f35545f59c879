#include "data/formats/members.h"

#include <stdio.h>
#include <string.h>
#include <strings.h>

#include "data/formats/signatures.h"

#define NAMES_SHOWN 8

rf_status rf_member_refuse(const char *path, const char *kind, const char *name, rf_names present)
{
    if (!present.count)
        return rf_error(RF_ERR_NOT_FOUND, "%s has no %s at all", path, kind);
    char list[RF_MESSAGE_SIZE / 2];
    size_t length = 0;
    for (size_t i = 0; i < RF_MIN(present.count, NAMES_SHOWN); i++)
        length += (size_t)sprintf(list + length, "%s%.60s", i ? ", " : "", present.at[i]);
    const char *more = present.count > NAMES_SHOWN ? " and more" : "";
    if (!name)
        return rf_error(RF_ERR_NOT_FOUND, "%s holds %s%s; pick one as FILE:NAME", path, list, more);
    return rf_error(RF_ERR_NOT_FOUND, "%s has no %s \"%s\"; it has %s%s; pick one as FILE:NAME",
                    path, kind, name, list, more);
}

static bool ends_with(const char *text, const char *end)
{
    return strlen(text) >= strlen(end) && strcasecmp(text + strlen(text) - strlen(end), end) == 0;
}

/* Folders, and the files that macOS adds to an archive. */
static bool is_clutter(const char *member)
{
    const char *slash = strrchr(member, '/'), *base = slash ? slash + 1 : member;
    return !*base || strncmp(base, "._", 2) == 0 || strcmp(base, ".DS_Store") == 0;
}

rf_status rf_member_names(rf_names members, rf_pool *pool, rf_names *out)
{
    const char **names = rf_pool_alloc(pool, members.count, sizeof *names);
    if (!names)
        return RF_ERR_MEMORY;
    *out = (rf_names){ names, 0 };
    for (size_t i = 0; i < members.count; i++) {
        const char *member = members.at[i];
        if (is_clutter(member))
            continue;
        int length = (int)(strlen(member) - (ends_with(member, ".npy") ? strlen(".npy") : 0));
        names[out->count] = rf_pool_format(pool, "%.*s", length, member);
        if (!names[out->count++])
            return RF_ERR_MEMORY;
    }
    return RF_OK;
}

rf_status rf_member_choose(rf_names members, rf_member_choice choice, rf_pool *pool, size_t *index,
                           bool *by_name)
{
    const char *wanted = choice.name ? choice.name : choice.default_name;
    rf_names files;
    RF_TRY(rf_member_names(members, pool, &files));
    size_t count = 0, arrays = 0;
    *by_name = false;
    for (size_t i = 0; i < members.count; i++) {
        const char *member = members.at[i];
        RF_TRY(rf_refuse_foreign_member(choice.path, member));
        if (is_clutter(member))
            continue;
        const char *name = files.at[count++];
        arrays += ends_with(member, ".npy");
        bool matches = wanted && (strcmp(name, wanted) == 0 || strcmp(member, wanted) == 0);
        if (matches || !*by_name) /* of two with one name, the later counts */
            *index = i;
        *by_name |= matches;
    }
    /* The one array of an .npz file may well be another input's. */
    bool stands_for_archive = !arrays || !wanted || ends_with(choice.path, ".zip");
    if (*by_name || (count == 1 && stands_for_archive))
        return RF_OK;
    return rf_member_refuse(choice.path, arrays ? "array" : "file", arrays ? wanted : choice.name,
                            files);
}
