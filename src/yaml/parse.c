/* From libyaml's events to a tree, within limits that no real config comes near. */
#include <string.h>
#include <yaml.h>

#include "base/map.h"
#include "base/spelling.h"
#include "yaml/tree.h"

#define STANDARD_TAG "tag:yaml.org,2002:" /* which "!!" stands for */
/* Those that leave a value as it is written, unlike "binary". PyYAML writes the last. */
#define HARMLESS_TAGS "null bool int float str timestamp seq map merge python/tuple"

#define MAX_DEPTH 32
#define MAX_KEYS 1000     /* in one map */
#define MAX_COPIES 100000 /* values that aliases stand for; the text's size bounds the others */

typedef struct {
    rf_pool *pool;
    const char *text;
    yaml_parser_t parser;
    yaml_event_t event;
    rf_setting place; /* of the event */
    rf_map anchors;   /* only of finished values, so an alias cannot make a cycle */
    size_t copies;
} reader;

static rf_status syntax_error(reader *r)
{
    const yaml_parser_t *parser = &r->parser;
    if (parser->error == YAML_MEMORY_ERROR)
        return rf_error(RF_ERR_MEMORY, "out of memory while reading %s", r->place.origin->name);
    if (parser->error == YAML_READER_ERROR) { /* which gives an offset, and no line */
        r->place.line = 1;
        for (size_t i = 0; i < parser->problem_offset; i++)
            r->place.line += r->text[i] == '\n';
        return RF_SETTING_ERROR(&r->place, "not YAML text (%s); save the file as UTF-8",
                                parser->problem);
    }
    r->place.line = parser->problem_mark.line + 1;
    if (!parser->context || !r->place.origin->has_lines)
        return RF_SETTING_ERROR(&r->place, "not valid YAML: %s", parser->problem);
    const yaml_char_t *at = parser->buffer.pointer;
    bool tab = parser->error == YAML_SCANNER_ERROR && at < parser->buffer.last && *at == '\t';
    return RF_SETTING_ERROR(&r->place, "not valid YAML: %s, %s from line %zu%s", parser->problem,
                            parser->context, parser->context_mark.line + 1,
                            tab ? "; indent with spaces, not tabs" : "");
}

static rf_status advance(reader *r)
{
    yaml_event_delete(&r->event);
    if (!yaml_parser_parse(&r->parser, &r->event))
        return syntax_error(r);
    r->place.line = r->event.start_mark.line + 1;
    return RF_OK;
}

static rf_status create(reader *r, rf_setting_kind kind, const char *text, int depth,
                        rf_setting **out)
{
    if (depth > MAX_DEPTH)
        return RF_SETTING_ERROR(&r->place, "values are nested more than %d deep", MAX_DEPTH);
    *out = rf_setting_create(r->pool, kind, text, &r->place);
    return *out ? RF_OK : RF_ERR_MEMORY;
}

/* An alias becomes a copy, so that an override changes only the place that it names. */
static rf_status copy(reader *r, const rf_setting *original, int depth, rf_setting **out)
{
    if (++r->copies > MAX_COPIES)
        return RF_SETTING_ERROR(&r->place, "aliases stand for more than %d values", MAX_COPIES);
    RF_TRY(create(r, original->kind, "", depth, out));
    (*out)->text = original->text;
    (*out)->line = original->line;
    for (const rf_setting *child = original->first; child; child = child->next) {
        rf_setting *twin = NULL;
        RF_TRY(copy(r, child, depth + 1, &twin));
        rf_setting_put(*out, NULL, twin); /* the keys are known to differ */
        twin->key = child->key;
    }
    return RF_OK;
}

static rf_status read_value(reader *r, int depth, rf_setting **out);

static rf_status put_entry(rf_setting *map, const char *key, rf_setting *value)
{
    if (map->count == MAX_KEYS)
        return RF_SETTING_ERROR(value, "a map has more than %d keys", MAX_KEYS);
    rf_setting_put(map, key, value);
    return RF_OK;
}

/* The key "<<" brings the entries of a map, or of a list of maps, that are not there yet. They
 * are copied, since an anchor may name their map. */
static rf_status merge(reader *r, int depth, rf_setting *map, const rf_setting *source)
{
    if (source->kind != RF_SETTING_MAP && source->kind != RF_SETTING_LIST)
        return RF_SETTING_ERROR(source, "<< takes a map or a list of maps");
    for (const rf_setting *entry = source->first; entry; entry = entry->next) {
        if (source->kind == RF_SETTING_LIST) {
            RF_TRY(merge(r, depth, map, entry));
        } else if (!rf_setting_get(map, entry->key)) {
            rf_setting *twin = NULL;
            RF_TRY(copy(r, entry, depth + 1, &twin));
            RF_TRY(put_entry(map, entry->key, twin));
        }
    }
    return RF_OK;
}

static rf_status read_map(reader *r, int depth, rf_setting *map)
{
    rf_setting *merged = NULL;
    for (;;) {
        RF_TRY(advance(r));
        if (r->event.type == YAML_MAPPING_END_EVENT)
            return merged ? merge(r, depth, map, merged) : RF_OK;
        rf_setting *key = NULL, *value = NULL;
        RF_TRY(read_value(r, depth + 1, &key));
        if (key->kind != RF_SETTING_SCALAR)
            return RF_SETTING_ERROR(key, "a key must be a name, not %s",
                                    rf_setting_excerpt(key).text);
        bool merges = strcmp(key->text, "<<") == 0;
        if (merges ? merged : rf_setting_get(map, key->text))
            return RF_SETTING_ERROR(key, "the key \"%s\" is given twice", key->text);
        RF_TRY(advance(r));
        RF_TRY(read_value(r, depth + 1, &value));
        value->line = key->line;
        if (merges)
            merged = value;
        else
            RF_TRY(put_entry(map, key->text, value));
    }
}

static rf_status read_list(reader *r, int depth, rf_setting *list)
{
    for (;;) {
        RF_TRY(advance(r));
        if (r->event.type == YAML_SEQUENCE_END_EVENT)
            return RF_OK;
        rf_setting *item = NULL;
        RF_TRY(read_value(r, depth + 1, &item));
        rf_setting_put(list, NULL, item);
    }
}

/* Whether the tag is one of the standard ones that `names` lists. */
static bool is_tagged(const reader *r, const char *names)
{
    const char *tag = (const char *)r->event.data.scalar.tag;
    size_t length = strlen(STANDARD_TAG);
    return tag && strncmp(tag, STANDARD_TAG, length) == 0 && rf_word_in(tag + length, names);
}

static rf_status read_scalar(reader *r, int depth, rf_setting **out)
{
    const char *text = (const char *)r->event.data.scalar.value;
    if (strlen(text) != r->event.data.scalar.length)
        return RF_SETTING_ERROR(&r->place, "a value holds a NUL character");
    bool may_be_null =
        r->event.data.scalar.tag ? is_tagged(r, "null") : r->event.data.scalar.plain_implicit;
    if (may_be_null && (!*text || rf_word_in(text, "~ null Null NULL")))
        return create(r, RF_SETTING_NULL, "", depth, out);
    return create(r, RF_SETTING_SCALAR, text, depth, out);
}

/* From the value's first event to its last. */
static rf_status read_value(reader *r, int depth, rf_setting **out)
{
    /* Every kind of event that begins a value begins with the anchor, and all but an alias go on
     * with the tag. */
    const char *anchor = (const char *)r->event.data.scalar.anchor;
    if (r->event.type == YAML_ALIAS_EVENT) {
        const rf_setting *original = rf_map_get(&r->anchors, anchor);
        if (!original)
            return RF_SETTING_ERROR(&r->place, "*%s names no earlier value", anchor);
        return copy(r, original, depth, out);
    }
    const char *tag = (const char *)r->event.data.scalar.tag;
    if (tag && strcmp(tag, "!") != 0 && !is_tagged(r, HARMLESS_TAGS))
        return RF_SETTING_ERROR(&r->place, "unknown tag %s", tag);
    if (anchor) {
        anchor = rf_pool_format(r->pool, "%s", anchor);
        if (!anchor)
            return RF_ERR_MEMORY;
    }

    if (r->event.type == YAML_SCALAR_EVENT) {
        RF_TRY(read_scalar(r, depth, out));
    } else if (r->event.type == YAML_SEQUENCE_START_EVENT) {
        RF_TRY(create(r, RF_SETTING_LIST, "", depth, out));
        RF_TRY(read_list(r, depth, *out));
    } else {
        RF_TRY(create(r, RF_SETTING_MAP, "", depth, out));
        RF_TRY(read_map(r, depth, *out));
    }
    return anchor ? rf_map_put(&r->anchors, anchor, *out) : RF_OK;
}

/* Empty documents, such as a last "---", do not count. */
static rf_status read_stream(reader *r, rf_setting **out)
{
    RF_TRY(create(r, RF_SETTING_NULL, "", 0, out));
    RF_TRY(advance(r));
    for (;;) {
        RF_TRY(advance(r));
        if (r->event.type == YAML_STREAM_END_EVENT)
            return RF_OK;
        rf_setting *document = NULL;
        RF_TRY(advance(r));
        RF_TRY(read_value(r, 0, &document));
        RF_TRY(advance(r));
        if (document->kind == RF_SETTING_NULL)
            continue;
        if ((*out)->kind != RF_SETTING_NULL)
            return RF_SETTING_ERROR(document, "a second YAML document begins here");
        *out = document;
    }
}

rf_status rf_settings_parse(rf_pool *pool, const rf_origin *origin, const char *text, size_t size,
                            rf_setting **out)
{
    reader r = { .pool = pool, .text = text, .place = { .origin = origin, .line = 1 } };
    if (!yaml_parser_initialize(&r.parser))
        return rf_error(RF_ERR_MEMORY, "out of memory while reading %s", origin->name);
    yaml_parser_set_input_string(&r.parser, (const unsigned char *)text, size);
    rf_status status = read_stream(&r, out);
    yaml_event_delete(&r.event);
    yaml_parser_delete(&r.parser);
    rf_map_release(&r.anchors, NULL);
    return status;
}
