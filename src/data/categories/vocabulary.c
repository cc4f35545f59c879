#include "data/categories/vocabulary.h"

#include <string.h>
#include <zlib.h>

#include "data/categories/unicode.h"

typedef struct {
    int64_t number;
    char name[];
} entry;

void rf_vocabulary_release(rf_vocabulary *vocabulary)
{
    free(vocabulary->names.at);
    rf_map_release(&vocabulary->numbers, NULL);
    rf_pool_release(&vocabulary->pool);
    *vocabulary = (rf_vocabulary){ 0 };
}

int64_t rf_vocabulary_find(const rf_vocabulary *vocabulary, const char *name)
{
    const entry *found = rf_map_get(&vocabulary->numbers, name);
    return found ? found->number : -1;
}

rf_status rf_vocabulary_add(rf_vocabulary *vocabulary, const char *name, int64_t *number)
{
    entry *found = rf_map_get(&vocabulary->numbers, name);
    if (!found) {
        size_t size = strlen(name) + 1;
        found = rf_pool_alloc(&vocabulary->pool, sizeof *found + size, 1);
        if (!found)
            return RF_ERR_MEMORY;
        found->number = (int64_t)vocabulary->names.count;
        memcpy(found->name, name, size);
        if (!RF_PUSH(vocabulary->names, found->name))
            return RF_ERR_MEMORY;
        RF_TRY(rf_map_put(&vocabulary->numbers, found->name, found));
    }
    if (number)
        *number = found->number;
    return RF_OK;
}

rf_status rf_vocabulary_format(const rf_vocabulary *vocabulary, rf_pool *pool, const char **out)
{
    size_t most = 1;
    for (size_t i = 0; i < vocabulary->names.count; i++)
        most += 2 * strlen(vocabulary->names.at[i]) + 1;
    char *text = rf_pool_alloc(pool, most, 1);
    if (!text)
        return RF_ERR_MEMORY;
    *out = text;
    for (size_t i = 0; i < vocabulary->names.count; i++) {
        for (const char *c = vocabulary->names.at[i]; *c; c++) {
            if (*c == '\n' || *c == '\\')
                *text++ = '\\';
            *text++ = (char)(*c == '\n' ? 'n' : *c);
        }
        *text++ = '\n';
    }
    return RF_OK;
}

/* Release 0.1.0 stored names that are not in NFC. If two of them become one name, the first has it,
 * and the second still takes up its number. */
static rf_status add_stored(rf_vocabulary *vocabulary, const char *name)
{
    const bool is_ascii = rf_is_ascii(name, strlen(name));
    char *composed = is_ascii ? NULL : rf_unicode_compose(name);
    if (!is_ascii && !composed)
        return RF_ERR_FORMAT;
    const size_t count = vocabulary->names.count;
    int64_t number = 0;
    rf_status status = rf_vocabulary_add(vocabulary, is_ascii ? name : composed, &number);
    free(composed);
    if (status != RF_OK || vocabulary->names.count > count)
        return status;
    return RF_PUSH(vocabulary->names, vocabulary->names.at[number]) ? RF_OK : RF_ERR_MEMORY;
}

rf_status rf_vocabulary_parse(const char *text, rf_vocabulary *vocabulary)
{
    char *name = rf_alloc(strlen(text) + 1, 1), *end = name;
    rf_status status = name ? RF_OK : RF_ERR_MEMORY;
    for (const char *c = text; *c && status == RF_OK; c++) {
        if (*c == '\n') {
            *end = '\0';
            end = name;
            status = add_stored(vocabulary, name);
        } else if (*c == '\\' && c[1]) {
            c++;
            *end++ = (char)(*c == 'n' ? '\n' : *c);
        } else {
            *end++ = *c;
        }
    }
    free(name);
    return status;
}

int64_t rf_name_bucket(const char *name, int64_t buckets)
{
    return (int64_t)crc32_z(0, (const Bytef *)name, strlen(name)) % buckets;
}
