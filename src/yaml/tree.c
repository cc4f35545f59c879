#include "yaml/tree.h"

#include <string.h>

rf_setting *rf_setting_create(rf_pool *pool, rf_setting_kind kind, const char *text,
                              const rf_setting *place)
{
    rf_setting *setting = rf_pool_alloc(pool, 1, sizeof *setting);
    const char *copy = rf_pool_format(pool, "%s", text);
    if (!setting || !copy)
        return NULL;
    *setting =
        (rf_setting){ .kind = kind, .text = copy, .origin = place->origin, .line = place->line };
    return setting;
}

void rf_setting_put(rf_setting *parent, const char *key, rf_setting *child)
{
    rf_setting **link = parent->last && !key ? &parent->last->next : &parent->first;
    while (*link && key && strcmp((*link)->key, key) != 0)
        link = &(*link)->next;
    child->key = key;
    child->parent = parent;
    child->next = *link ? (*link)->next : NULL;
    parent->count += !*link;
    *link = child;
    if (!child->next)
        parent->last = child;
}

rf_status rf_setting_put_text(rf_pool *pool, rf_setting *parent, const char *key, const char *text)
{
    rf_setting *child = rf_setting_create(pool, RF_SETTING_SCALAR, text, parent);
    if (!child)
        return RF_ERR_MEMORY;
    rf_setting_put(parent, key, child);
    return RF_OK;
}

void rf_setting_drop_nulls(rf_setting *map)
{
    rf_setting *entry = map->first;
    map->first = map->last = NULL;
    map->count = 0;
    for (rf_setting *next; entry; entry = next) {
        next = entry->next;
        if (entry->kind != RF_SETTING_NULL)
            rf_setting_put(map, entry->key, entry);
    }
}

rf_status rf_setting_wrap(rf_pool *pool, rf_setting *scalar, const char *key)
{
    RF_TRY(rf_setting_put_text(pool, scalar, key, scalar->text));
    scalar->kind = key ? RF_SETTING_MAP : RF_SETTING_LIST;
    scalar->text = "";
    return RF_OK;
}

/* Its key, or its name in a list, or NULL. */
static const char *label(const rf_setting *setting)
{
    if (setting->key || setting->kind != RF_SETTING_MAP)
        return setting->key;
    const rf_setting *name = rf_setting_get(setting, "name");
    return name && name->kind == RF_SETTING_SCALAR ? name->text : NULL;
}

static rf_setting *get(const rf_setting *parent, const char *key, size_t length)
{
    for (rf_setting *child = parent ? parent->first : NULL; child; child = child->next) {
        const char *text = label(child);
        if (text && strncmp(text, key, length) == 0 && !text[length])
            return child;
    }
    return NULL;
}

rf_setting *rf_setting_get(const rf_setting *parent, const char *key)
{
    return get(parent, key, strlen(key));
}

const char *rf_setting_text(const rf_setting *parent, const char *key)
{
    const rf_setting *entry = rf_setting_get(parent, key);
    return entry ? entry->text : NULL;
}

int64_t rf_setting_integer(const rf_setting *parent, const char *key, int64_t fallback)
{
    const rf_setting *entry = rf_setting_get(parent, key);
    return entry ? entry->integer : fallback;
}

rf_setting *rf_setting_find(const rf_setting *root, const char *path)
{
    size_t length = strcspn(path, ".");
    rf_setting *child = get(root, path, length);
    return path[length] ? rf_setting_find(child, path + length + 1) : child;
}

rf_short_text rf_setting_path(const rf_setting *setting)
{
    const rf_setting *parent = setting->parent;
    if (!parent)
        return (rf_short_text){ "the config" };
    rf_short_text path = parent->parent ? rf_setting_path(parent) : (rf_short_text){ "" };
    size_t length = strlen(path.text), room = sizeof path.text - length;
    const char *name = label(setting);
    if (name) {
        snprintf(path.text + length, room, "%s%s", length ? "." : "", name);
    } else {
        size_t index = 0;
        for (const rf_setting *other = parent->first; other != setting; other = other->next)
            index++;
        snprintf(path.text + length, room, "[%zu]", index);
    }
    return path;
}

rf_status(rf_setting_locate)(rf_status status, const rf_setting *setting)
{
    if (setting->origin->has_lines)
        return rf_error_wrap(status, "%s:%zu", setting->origin->name, setting->line);
    return rf_error_wrap(status, "%s", setting->origin->name);
}
