#include "train/config/inputs.h"

#include <ctype.h>
#include <math.h>
#include <string.h>

#include "base/spelling.h"
#include "data/arrays/source.h"
#include "data/csv/decimal.h"
#include "data/identifier.h"
#include "train/config/inputs_keys.h"

/* ---- Lists ---- */

typedef RF_VECTOR(const char *) texts;

static size_t without_last_digits(const char *text, size_t length)
{
    while (length && isdigit((unsigned char)text[length - 1]))
        length--;
    return length;
}

/* "x1..x3" stands for x1, x2 and x3, and "x08..x10" for x08, x09 and x10. */
static rf_status add_range(rf_pool *pool, const rf_setting *item, texts *out)
{
    const char *text = item->text, *dots = strstr(text, ".."), *second = dots ? dots + 2 : "";
    size_t length = dots ? (size_t)(dots - text) : 0, stem = without_last_digits(text, length);
    bool has_ends = stem < length && second[0] &&
                    without_last_digits(second, strlen(second)) == stem &&
                    strncmp(text, second, stem) == 0;
    long first = has_ends ? strtol(text + stem, NULL, 10) : 0;
    long last = has_ends ? strtol(second + stem, NULL, 10) : 0;
    if (first >= last)
        return RF_PUSH(*out, text) ? RF_OK : RF_ERR_MEMORY;
    if (last - first >= RF_MAX_LIST_ITEMS)
        return RF_SETTING_ERROR(item,
                                "%s: a range may have at most %d columns; store wider data as an "
                                "array",
                                text, RF_MAX_LIST_ITEMS);
    for (long i = 0; i <= last - first; i++) {
        const char *name =
            rf_pool_format(pool, "%.*s%0*ld", (int)stem, text, (int)(length - stem), first + i);
        if (!name || !RF_PUSH(*out, name))
            return RF_ERR_MEMORY;
    }
    return RF_OK;
}

/* From a list, a scalar or NULL. */
static rf_status read_names(rf_pool *pool, const rf_setting *list, bool with_ranges, rf_names *out)
{
    if (!list || list->kind == RF_SETTING_SCALAR) {
        *out = list ? (rf_names){ &list->text, 1 } : (rf_names){ 0 };
        return RF_OK;
    }
    texts names = { 0 };
    rf_status status = RF_OK;
    for (const rf_setting *item = list->first; item && status == RF_OK; item = item->next) {
        if (with_ranges)
            status = add_range(pool, item, &names);
        else if (!RF_PUSH(names, item->text))
            status = RF_ERR_MEMORY;
    }
    *out = (rf_names){ rf_pool_copy(pool, names.at, names.count, sizeof *names.at), names.count };
    free(names.at);
    return out->at ? status : RF_ERR_MEMORY;
}

static char character_or_zero(const rf_setting *map, const char *key)
{
    const char *text = rf_setting_text(map, key);
    return *(text ? text : "");
}

rf_status rf_inputs_read_csv_options(rf_config *config)
{
    const rf_setting *csv = rf_setting_find(config->root, "data.csv");
    const char *quote = rf_setting_text(csv, "quote");
    rf_csv_options *options = &config->csv;
    *options = (rf_csv_options){
        .encoding = rf_setting_text(csv, "encoding"),
        .delimiter = rf_setting_text(csv, "delimiter"),
        .quote = quote && rf_spells_word(quote, "none") ? "" : quote,
        .decimal = character_or_zero(csv, "decimal"),
        .thousands = character_or_zero(csv, "thousands"),
        .skip_footer = rf_setting_integer(csv, "skip_footer", 0),
        .allow_rounding = rf_setting_integer(csv, "allow_rounding", false),
    };
    if (options->decimal && options->decimal == options->thousands)
        return RF_SETTING_ERROR(csv, "data.csv.decimal and data.csv.thousands must differ");
    if (quote && strpbrk(options->delimiter ? options->delimiter : ",;|", options->quote))
        return RF_SETTING_ERROR(csv, "data.csv.quote and data.csv.delimiter must differ");
    RF_TRY(read_names(&config->pool, rf_setting_get(csv, "missing"), false, &options->missing));
    return read_names(&config->pool, rf_setting_get(csv, "header"), true, &options->header);
}

/* ---- The inputs in use ---- */

static const rf_setting *split_setting(const rf_config *config, rf_split split)
{
    return rf_setting_get(rf_setting_get(config->root, "data"), rf_split_name(split));
}

/* Whether any head names the input under that key. */
static bool is_loss_input(const rf_config *config, const char *key, const char *name)
{
    for (size_t i = 0; i < config->n_heads; i++) {
        const char *named = rf_setting_text(config->heads[i].loss, key);
        if (named && strcmp(named, name) == 0)
            return true;
    }
    return false;
}

static bool is_target(const rf_config *config, const char *name)
{
    return is_loss_input(config, "target", name) ||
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

/* The arrays in the first training file. There are none if it cannot be read. */
static rf_status list_arrays(rf_config *config, rf_names *out)
{
    rf_names files;
    RF_TRY(read_names(&config->pool, split_setting(config, RF_TRAINING), false, &files));
    rf_status status = files.count ? rf_patterns_expand(files, &config->pool, &files) : RF_ERR_IO;
    if (status == RF_OK)
        status = rf_file_list_arrays(files.at[0], rf_setting_text(config->heads->loss, "target"),
                                     &config->pool, out);
    if (status != RF_OK)
        *out = (rf_names){ 0 };
    return status == RF_ERR_MEMORY ? status : RF_OK;
}

static bool may_be_feature(const rf_config *config, const char *name)
{
    if (rf_setting_get(rf_setting_get(rf_setting_get(config->root, "inputs"), name), "window"))
        return true;
    return !is_target(config, name) && !is_loss_input(config, "sample_weight", name);
}

rf_status rf_inputs_only_feature(rf_config *config, const char **out)
{
    const rf_setting *named = named_inputs(config);
    size_t count = 0;
    for (const rf_setting *input = named ? named->first : NULL; input; input = input->next)
        if (may_be_feature(config, input->key) && !count++)
            *out = input->key;
    rf_names arrays = { 0 };
    if (!named)
        RF_TRY(list_arrays(config, &arrays));
    for (size_t i = 0; i < arrays.count; i++)
        if (may_be_feature(config, arrays.at[i]) && !count++)
            *out = arrays.at[i];
    if (count != 1)
        *out = NULL;
    return RF_OK;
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

static bool names_it(const rf_setting *setting, const char *name)
{
    for (const rf_setting *item = setting ? setting->first : NULL; item; item = item->next)
        if (strcmp(item->text, name) == 0)
            return true;
    return setting && setting->kind == RF_SETTING_SCALAR && strcmp(setting->text, name) == 0;
}

/* Only an embedding takes lists of any length, as its ids or its weights. */
static void find_list_uses(const rf_config *config, rf_input_spec *spec)
{
    spec->takes_lists = config->layers && !spec->is_target;
    for (const rf_setting *layer = spec->takes_lists ? config->layers->first : NULL; layer;
         layer = layer->next) {
        if (!names_it(rf_setting_get(layer, "input"), spec->name) &&
            !names_it(rf_setting_get(layer, "weights"), spec->name))
            continue;
        spec->takes_lists &= strcmp(rf_setting_text(layer, "layer"), "embedding") == 0 &&
                             !rf_setting_get(layer, "padding_id");
        spec->is_pooled |= rf_setting_get(layer, "combiner") != NULL;
        spec->is_unpooled |= !rf_setting_get(layer, "combiner");
    }
    spec->is_pooled &= spec->takes_lists;
}

static rf_status check_target_keys(const rf_setting *entry)
{
    for (const rf_setting *key = entry ? entry->first : NULL; key; key = key->next)
        if (rf_word_in(key->key, "separate min_count max_tokens") && key->integer)
            return RF_SETTING_ERROR(key, "%s is for features, but this input is a target",
                                    rf_setting_path(key).text);
    return RF_OK;
}

static rf_status check_text_use(const rf_config *config, const rf_input_spec *spec,
                                const rf_setting *entry)
{
    const rf_short_text path = entry ? rf_setting_path(entry) : (rf_short_text){ "" };
    if (spec->window && (config->graph || !spec->is_target || !is_embedded(config, spec->name)))
        return RF_SETTING_ERROR(
            entry,
            "%s has a window, so an embedding layer must take it, and it must be the loss's target",
            path.text);
    if (spec->tokens && !spec->window && spec->is_target)
        return RF_SETTING_ERROR(entry, "%s is a text and a target, so it needs a window",
                                path.text);
    if (spec->tokens && !spec->window && !spec->takes_lists)
        return RF_SETTING_ERROR(
            entry, "%s is a text, which only embedding layers take, with no padding_id", path.text);
    const rf_input_spec *other = config->inputs.count ? &config->inputs.at->spec : NULL;
    if (other && (other->window || spec->window))
        return RF_SETTING_ERROR(
            rf_setting_get(config->root, "inputs"),
            "an input with a window must be the only one, but there are \"%s\" and \"%s\"",
            other->name, spec->name);
    return RF_OK;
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
        .type =
            rf_input_type_of(entry, is_embedded(config, name) ? RF_INPUT_INTEGER : RF_INPUT_NUMBER),
        .fill = rf_setting_text(entry, "fill"),
        .buckets = rf_setting_integer(entry, "buckets", 0),
        .vocabulary_file = rf_setting_text(entry, "vocabulary_file"),
        .min_count = rf_setting_integer(entry, "min_count", 0),
        .max_tokens = rf_setting_integer(entry, "max_tokens", 0),
        .is_separate = rf_setting_integer(entry, "separate", false),
        .split = rf_setting_text(entry, "split"),
        .max_length = rf_setting_integer(entry, "max_length", 0),
        .truncate = rf_input_truncation_of(entry),
        .tokens = rf_input_tokens_of(entry),
        .lowercase =
            rf_setting_integer(entry, "lowercase", rf_input_tokens_of(entry) == RF_TOKENS_WORDS),
        .window = rf_setting_integer(entry, "window", 0),
        .is_target = is_target(config, name),
        .is_amount = config->layers && !is_embedded(config, name),
    };
    find_list_uses(config, spec);
    RF_TRY(check_text_use(config, spec, entry));
    if (spec->is_target && !spec->tokens)
        RF_TRY(check_target_keys(entry));
    spec->fills_means =
        spec->type == RF_INPUT_NUMBER && spec->fill && rf_spells_word(spec->fill, "mean");
    RF_TRY(check_fill(spec, rf_setting_get(entry, "fill")));
    RF_TRY(read_names(&config->pool, rf_setting_get(entry, "columns"), true, &spec->columns));
    return read_names(&config->pool, rf_setting_get(entry, "vocabulary"), false, &spec->vocabulary);
}

static rf_status check_identifier(const rf_config *config, const rf_setting *name)
{
    rf_short_text own = rf_identifier(name->text);
    for (size_t i = 0; i < config->inputs.count; i++) {
        const char *other = config->inputs.at[i].spec.name;
        if (strcmp(rf_identifier(other).text, own.text) == 0)
            return RF_SETTING_ERROR(name,
                                    "the inputs \"%s\" and \"%s\" would both be stored as %s; give "
                                    "one another name, with inputs.NAME.columns",
                                    other, name->text, own.text);
    }
    return RF_OK;
}

rf_status rf_inputs_use(rf_config *config, const rf_setting *name, const rf_setting *layer)
{
    if (rf_inputs_find(config, name->text))
        return RF_OK;
    RF_TRY(check_identifier(config, name));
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
