/* A YAML document as a tree of settings, each of which remembers where it was written. */
#ifndef RF_YAML_TREE_H
#define RF_YAML_TREE_H

#include "base/memory.h"
#include "base/text.h"

typedef struct rf_origin {
    const char *name;   /* a file, or a flag with its value */
    const char *folder; /* what paths are relative to; NULL for the current folder */
    bool has_lines;
} rf_origin;

typedef enum rf_setting_kind {
    RF_SETTING_NULL,
    RF_SETTING_SCALAR,
    RF_SETTING_LIST,
    RF_SETTING_MAP,
} rf_setting_kind;

typedef struct rf_setting rf_setting;
struct rf_setting {
    rf_setting_kind kind;
    const char *key;  /* within a map */
    const char *text; /* of a scalar; otherwise empty */
    rf_setting *parent, *first, *last, *next;
    size_t count;
    const rf_origin *origin;
    size_t line;

    /* Set by the checks of schema.h. */
    bool is_literal; /* a number or a truth value, whose text is then in one standard spelling */
    bool is_path;    /* of a file or a pattern, whose text is then absolute */
    double number;
    int64_t integer; /* of a whole number or a truth value */
    const void *row; /* of a choice or a variant, in its table */
};

/* The tree lives in `pool`, and borrows `origin`. Aliases are expanded. */
rf_status rf_settings_parse(rf_pool *pool, const rf_origin *origin, const char *text, size_t size,
                            rf_setting **out);

/* ---- Editing ---- */

/* A setting with no parent, which counts as written where `place` was. NULL without memory. */
rf_setting *rf_setting_create(rf_pool *pool, rf_setting_kind kind, const char *text,
                              const rf_setting *place);

/* Adds `child` at the end, or in place of a map's entry with the same key. A list's key is NULL. */
void rf_setting_put(rf_setting *parent, const char *key, rf_setting *child);
rf_status rf_setting_put_text(rf_pool *pool, rf_setting *parent, const char *key, const char *text);
void rf_setting_drop_nulls(rf_setting *map);

/* Makes a scalar into a list of that scalar or, with a key, into a map. */
rf_status rf_setting_wrap(rf_pool *pool, rf_setting *scalar, const char *key);

/* ---- Reading ---- */

/* A map's entry, or the map in a list whose "name" is `key`. NULL if there is none, or no parent.
 */
rf_setting *rf_setting_get(const rf_setting *parent, const char *key);

/* The text or the whole number of such an entry. With none, NULL or `fallback`. */
const char *rf_setting_text(const rf_setting *parent, const char *key);
int64_t rf_setting_integer(const rf_setting *parent, const char *key, int64_t fallback);

/* Follows a dotted path such as "model.fc1.units". */
rf_setting *rf_setting_find(const rf_setting *root, const char *path);

/* Its dotted path, or "the config" for the root. */
rf_short_text rf_setting_path(const rf_setting *setting);

/* Puts "FILE:LINE: " before this thread's message. */
rf_status rf_setting_locate(rf_status status, const rf_setting *setting);
#define RF_SETTING_ERROR(setting, ...) \
    rf_setting_locate(rf_error(RF_ERR_ARGUMENT, __VA_ARGS__), setting)

#ifdef __clang_analyzer__
#define rf_setting_locate(status, setting) (rf_setting_locate(status, setting), (status))
#endif

/* ---- Writing ---- */

/* A map, as a YAML document. Release *out with free(). */
rf_status rf_settings_format(const rf_setting *root, char **out);

/* The start of a value, on one line, for a message. NULL gives "not set". */
rf_short_text rf_setting_excerpt(const rf_setting *setting);

#endif
