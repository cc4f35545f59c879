#include "train/inputs.h"

#include <ctype.h>
#include <math.h>
#include <string.h>

#include "data/decimal.h"
#include "data/letters.h"
#include "train/spelling.h"

#define MAX_ITEMS 100000

/* ---- The keys of `data` ---- */

static const rf_key path_item = { .check = rf_check_path };
static const rf_key name_item = { .check = rf_check_text };

static rf_status check_files(rf_pool *pool, rf_setting *files)
{
    if (files->kind != RF_SETTING_LIST)
        return rf_check_path(pool, &path_item, files);
    return rf_check_list(pool, &(rf_key){ .min = 1, .max = MAX_ITEMS, .table = &path_item }, files);
}

static rf_status check_split(rf_pool *pool, const rf_key *key, rf_setting *split)
{
    (void)key;
    if (split->kind != RF_SETTING_MAP)
        return check_files(pool, split);
    rf_setting_drop_nulls(split);
    for (rf_setting *files = split->first; files; files = files->next)
        RF_TRY(check_files(pool, files));
    return RF_OK;
}

static rf_status check_validation(rf_pool *pool, const rf_key *key, rf_setting *value)
{
    double fraction;
    return rf_parse_number(value->text, &fraction) ? rf_check_number(pool, key, value)
                                                   : check_split(pool, key, value);
}

static rf_status check_delimiter(rf_pool *pool, const rf_key *key, rf_setting *value)
{
    (void)pool, (void)key;
    if (rf_word_in(value->text, "tab \\t"))
        value->text = "\t";
    unsigned char c = (unsigned char)*value->text;
    if (strlen(value->text) != 1 || c == '"' || !(ispunct(c) || isblank(c)))
        return rf_setting_refuse(value, "one character such as \";\", or tab");
    return RF_OK;
}

/* One of the characters in `table`. */
static rf_status check_mark(rf_pool *pool, const rf_key *key, rf_setting *value)
{
    (void)pool;
    if (strlen(value->text) == 1 && strchr(key->table, *value->text))
        return RF_OK;
    char expected[48];
    snprintf(expected, sizeof expected, "one of the characters in \"%s\"",
             (const char *)key->table);
    return rf_setting_refuse(value, expected);
}

static const rf_key csv_keys[] = {
    { "delimiter", .check = check_delimiter },
    { "decimal", check_mark, .table = ".," },
    { "thousands", check_mark, .table = ".,' " },
    { "encoding", .check = rf_check_text },
    { "header", rf_check_list, .min = 1, .max = MAX_ITEMS, .table = &name_item },
    { 0 },
};

const rf_key rf_data_keys[] = {
    { "train", check_split, .required = true },
    { "validation", check_validation, .max = 1, .above_min = true, .below_max = true },
    { "csv", rf_check_section, .table = csv_keys },
    { 0 },
};

/* ---- The keys of `inputs` ---- */

static const char *const type_names[] = {
    [RF_INPUT_NUMBER] = "number",
    [RF_INPUT_INTEGER] = "integer",
    [RF_INPUT_CATEGORY] = "category",
    [RF_INPUT_HASH] = "hash",
};
static const rf_choices types = { RF_ROWS(type_names) };

/* Spells a category's name as the reader of tables would. */
static rf_status check_category(rf_pool *pool, const rf_key *key, rf_setting *name)
{
    RF_TRY(rf_check_text(pool, key, name));
    name->text = rf_join_accents(rf_pool_format(pool, "%s", name->text));
    return name->text ? RF_OK : RF_ERR_MEMORY;
}

static const rf_key category_item = { .check = check_category };

static rf_status check_vocabulary(rf_pool *pool, const rf_key *key, rf_setting *list)
{
    RF_TRY(rf_check_list(pool, key, list));
    rf_vocabulary seen = { 0 };
    rf_status status = RF_OK;
    for (const rf_setting *name = list->first; name && status == RF_OK; name = name->next)
        status = rf_vocabulary_find(&seen, name->text) < 0
                     ? rf_vocabulary_add(&seen, name->text, NULL)
                     : RF_SETTING_ERROR(name, "%s lists \"%s\" twice", rf_setting_path(list).text,
                                        name->text);
    rf_vocabulary_release(&seen);
    return status;
}

static const rf_key input_keys[] = {
    { "columns", rf_check_list, .min = 1, .max = MAX_ITEMS, .table = &name_item },
    { "type", rf_check_choice, .table = &types },
    { "vocabulary", check_vocabulary, .min = 1, .max = MAX_ITEMS, .table = &category_item },
    { "buckets", rf_check_integer, .min = 1, .max = UINT32_MAX },
    { "fill", .check = check_category },
    { 0 },
};

/* Without a `type`, the other keys tell. */
static rf_input_type type_of(const rf_setting *entry, rf_input_type otherwise)
{
    const rf_setting *type = rf_setting_get(entry, "type");
    if (type)
        return (rf_input_type)((const char *const *)type->row - type_names);
    if (rf_setting_get(entry, "vocabulary"))
        return RF_INPUT_CATEGORY;
    return rf_setting_get(entry, "buckets") ? RF_INPUT_HASH : otherwise;
}

static rf_status check_input(rf_pool *pool, rf_setting *entry)
{
    RF_TRY(rf_check_section(pool, &(rf_key){ .table = input_keys }, entry));
    rf_input_type type = type_of(entry, RF_INPUT_NUMBER);
    const rf_setting *vocabulary = rf_setting_get(entry, "vocabulary");
    if (vocabulary && type != RF_INPUT_CATEGORY)
        return RF_SETTING_ERROR(vocabulary, "%s needs type: category",
                                rf_setting_path(vocabulary).text);
    if (!rf_setting_get(entry, "buckets") == (type == RF_INPUT_HASH))
        return RF_SETTING_ERROR(entry, "%s: type: hash and the key \"buckets\" go together",
                                rf_setting_path(entry).text);
    return RF_OK;
}

rf_status rf_check_inputs(rf_pool *pool, const rf_key *key, rf_setting *value)
{
    (void)key;
    if (value->kind != RF_SETTING_MAP)
        return rf_setting_refuse(value, "a map from each input to its columns and type");
    rf_setting_drop_nulls(value);
    for (rf_setting *entry = value->first; entry; entry = entry->next)
        RF_TRY(check_input(pool, entry));
    return RF_OK;
}

/* ---- Lists ---- */

typedef RF_VECTOR(const char *) texts;

static size_t without_last_digits(const char *text, size_t length)
{
    while (length && isdigit((unsigned char)text[length - 1]))
        length--;
    return length;
}

/* "x1..x3" stands for x1, x2 and x3, and "x08..x10" for x08, x09 and x10. */
static bool add_range(rf_pool *pool, const char *text, texts *out)
{
    const char *dots = strstr(text, ".."), *second = dots ? dots + 2 : "";
    size_t length = dots ? (size_t)(dots - text) : 0, stem = without_last_digits(text, length);
    if (stem == length || !second[0] || without_last_digits(second, strlen(second)) != stem ||
        strncmp(text, second, stem) != 0)
        return RF_PUSH(*out, text);
    long first = strtol(text + stem, NULL, 10), last = strtol(second + stem, NULL, 10);
    if (first >= last || last - first >= MAX_ITEMS)
        return RF_PUSH(*out, text);
    for (long i = 0; i <= last - first; i++) {
        const char *name =
            rf_pool_format(pool, "%.*s%0*ld", (int)stem, text, (int)(length - stem), first + i);
        if (!name || !RF_PUSH(*out, name))
            return false;
    }
    return true;
}

/* From a list, a scalar or NULL. */
static rf_status read_names(rf_pool *pool, const rf_setting *list, bool with_ranges, rf_names *out)
{
    if (!list || list->kind == RF_SETTING_SCALAR) {
        *out = list ? (rf_names){ &list->text, 1 } : (rf_names){ 0 };
        return RF_OK;
    }
    texts names = { 0 };
    bool fits = true;
    for (const rf_setting *item = list->first; item && fits; item = item->next)
        fits = with_ranges ? add_range(pool, item->text, &names) : RF_PUSH(names, item->text);
    *out = (rf_names){ rf_pool_copy(pool, names.at, names.count, sizeof *names.at), names.count };
    free(names.at);
    return fits && out->at ? RF_OK : RF_ERR_MEMORY;
}

static char character_or_zero(const rf_setting *map, const char *key)
{
    const char *text = rf_setting_text(map, key);
    return *(text ? text : "");
}

rf_status rf_inputs_read_csv_options(rf_config *config)
{
    const rf_setting *csv = rf_setting_find(config->root, "data.csv");
    config->csv = (rf_csv_options){ .delimiter = character_or_zero(csv, "delimiter"),
                                    .decimal = character_or_zero(csv, "decimal"),
                                    .thousands = character_or_zero(csv, "thousands"),
                                    .encoding = rf_setting_text(csv, "encoding") };
    if (config->csv.decimal && config->csv.decimal == config->csv.thousands)
        return RF_SETTING_ERROR(csv, "data.csv.decimal and data.csv.thousands must differ");
    return read_names(&config->pool, rf_setting_get(csv, "header"), true, &config->csv.header);
}

/* ---- The inputs in use ---- */

static const rf_setting *split_setting(const rf_config *config, rf_split split)
{
    return rf_setting_get(rf_setting_get(config->root, "data"), rf_split_name(split));
}

static bool is_target(const rf_config *config, const char *name)
{
    return (config->loss && strcmp(name, rf_setting_text(config->loss, "target")) == 0) ||
           rf_setting_get(rf_setting_get(config->graph, "targets"), name);
}

/* The map whose keys are the inputs' names, or NULL. */
static const rf_setting *named_inputs(const rf_config *config)
{
    const rf_setting *files = split_setting(config, RF_TRAINING);
    return files->kind == RF_SETTING_MAP ? files : rf_setting_get(config->root, "inputs");
}

rf_input_files *rf_inputs_find(const rf_config *config, const char *name)
{
    for (size_t i = 0; i < config->inputs.count; i++)
        if (strcmp(config->inputs.at[i].spec.name, name) == 0)
            return &config->inputs.at[i];
    return NULL;
}

bool rf_inputs_have(const rf_config *config, const char *name)
{
    return rf_inputs_find(config, name) || rf_setting_get(named_inputs(config), name);
}

const char *rf_inputs_only_feature(const rf_config *config)
{
    const rf_setting *named = named_inputs(config);
    const char *feature = NULL;
    for (const rf_setting *input = named ? named->first : NULL; input; input = input->next) {
        if (is_target(config, input->key))
            continue;
        if (feature)
            return NULL;
        feature = input->key;
    }
    return feature;
}

static rf_status refuse_input(const rf_config *config, const rf_setting *files,
                              const rf_setting *name, const rf_setting *layer)
{
    rf_nearest nearest = { .word = name->text };
    for (const rf_setting *file = files->first; file; file = file->next)
        rf_nearest_offer(&nearest, file->key);
    if (files != split_setting(config, RF_TRAINING) || !nearest.best)
        return RF_SETTING_ERROR(files, "%s has no file for the input \"%s\"",
                                rf_setting_path(files).text, name->text);
    for (const rf_setting *above = layer ? config->layers->first : NULL; above != layer;
         above = above->next)
        rf_nearest_offer(&nearest, rf_setting_text(above, "name"));
    return RF_SETTING_ERROR(name, "%s: \"%s\" is %s in data.train; the nearest name is \"%s\"",
                            rf_setting_path(layer ? name->parent : name).text, name->text,
                            layer ? "neither an earlier layer nor an input" : "not an input",
                            nearest.best);
}

/* Its ids must then stay exact, which float32 would not keep them. */
static bool is_embedded(const rf_config *config, const char *name)
{
    const rf_setting *first = config->layers ? config->layers->first : NULL;
    for (const rf_setting *layer = first; layer; layer = layer->next) {
        const rf_setting *inputs = rf_setting_get(layer, "input");
        bool takes_it = inputs && strcmp(inputs->first->text, name) == 0;
        if (takes_it && strcmp(rf_setting_text(layer, "layer"), "embedding") == 0)
            return true;
    }
    return false;
}

static rf_status check_fill(const rf_input_spec *spec, const rf_setting *fill)
{
    if (!fill || rf_input_has_names(spec) || spec->fills_means)
        return RF_OK;
    rf_decimal number;
    bool is_number =
        rf_decimal_parse(fill->text, strlen(fill->text), &number) && number.mark != ',';
    if (spec->type == RF_INPUT_INTEGER &&
        !(is_number && rf_decimal_to_integer(&number, &(int64_t){ 0 })))
        return rf_setting_refuse(fill, "a whole number");
    return is_number && isfinite(rf_decimal_to_float(&number))
               ? RF_OK
               : rf_setting_refuse(fill, "a number, or mean");
}

static rf_status read_spec(rf_config *config, const char *name, rf_input_files *out)
{
    const rf_setting *entry = rf_setting_get(rf_setting_get(config->root, "inputs"), name);
    rf_input_spec *spec = &out->spec;
    *spec = (rf_input_spec){
        .name = name,
        .type = type_of(entry, is_embedded(config, name) ? RF_INPUT_INTEGER : RF_INPUT_NUMBER),
        .fill = rf_setting_text(entry, "fill"),
        .buckets = rf_setting_integer(entry, "buckets", 0),
        .is_target = is_target(config, name),
    };
    spec->fills_means =
        spec->type == RF_INPUT_NUMBER && spec->fill && strcmp(spec->fill, "mean") == 0;
    out->declared = entry != NULL;
    RF_TRY(check_fill(spec, rf_setting_get(entry, "fill")));
    RF_TRY(read_names(&config->pool, rf_setting_get(entry, "columns"), true, &spec->columns));
    return read_names(&config->pool, rf_setting_get(entry, "vocabulary"), false, &spec->vocabulary);
}

rf_status rf_inputs_use(rf_config *config, const rf_setting *name, const rf_setting *layer)
{
    if (rf_inputs_find(config, name->text))
        return RF_OK;
    rf_input_files input = { .is_feature = layer != NULL };
    for (rf_split split = 0; split < RF_SPLITS; split++) {
        const rf_setting *all = split_setting(config, split);
        if (!all || all->is_literal)
            continue;
        input.shared[split] = all->kind != RF_SETTING_MAP;
        const rf_setting *files = input.shared[split] ? all : rf_setting_get(all, name->text);
        if (!files)
            return refuse_input(config, all, name, layer);
        RF_TRY(read_names(&config->pool, files, false, &input.patterns[split]));
    }
    RF_TRY(read_spec(config, name->text, &input));
    return RF_PUSH(config->inputs, input) ? RF_OK : RF_ERR_MEMORY;
}
