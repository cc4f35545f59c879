#include "train/model/layer_names.h"

#include <string.h>

#include "base/map.h"
#include "train/config/heads.h"
#include "train/config/inputs.h"
#include "train/model/layers/layer.h"

/* The text under `key`, if `layer` is a map that has one. */
static const char *text_at(const rf_setting *layer, const char *key)
{
    const rf_setting *value = layer->kind == RF_SETTING_MAP ? rf_setting_get(layer, key) : NULL;
    return value && value->kind != RF_SETTING_NULL ? value->text : NULL;
}

static rf_status name_layer(rf_pool *pool, rf_map *taken, rf_setting *layer)
{
    if (layer->kind == RF_SETTING_SCALAR)
        RF_TRY(rf_setting_wrap(pool, layer, "layer"));
    const char *type = text_at(layer, "layer");
    if (!type || !*type || text_at(layer, "name"))
        return RF_OK;
    const rf_variant *known = rf_choices_find(&rf_layer_types, type);
    type = known ? known->name : type;
    rf_short_text name;
    snprintf(name.text, sizeof name.text, "%.64s", type);
    for (int suffix = 1; rf_map_get(taken, name.text); suffix++)
        snprintf(name.text, sizeof name.text, "%.64s_%d", type, suffix);
    RF_TRY(rf_setting_put_text(pool, layer, "name", name.text));
    return rf_map_put(taken, rf_setting_get(layer, "name")->text, layer);
}

rf_status rf_layers_name(rf_pool *pool, rf_setting *layers)
{
    if (layers && layers->kind == RF_SETTING_SCALAR)
        RF_TRY(rf_setting_wrap(pool, layers, NULL));
    if (!layers || layers->kind != RF_SETTING_LIST || layers->count > RF_MAX_LAYERS)
        return RF_OK;
    rf_map taken = { 0 };
    rf_status status = RF_OK;
    for (rf_setting *layer = layers->first; layer && status == RF_OK; layer = layer->next) {
        const char *name = text_at(layer, "name");
        status = name ? rf_map_put(&taken, name, layer) : RF_OK;
    }
    for (rf_setting *layer = layers->first; layer && status == RF_OK; layer = layer->next)
        status = name_layer(pool, &taken, layer);
    rf_map_release(&taken, NULL);
    return status;
}

static bool is_above(const rf_setting *other, const rf_setting *layer)
{
    while (other && other->next != layer)
        other = other->next;
    return other != NULL;
}

static rf_status check_input_count(const rf_setting *inputs, const rf_layer_type *type)
{
    size_t most = 1 + type->optional_inputs;
    if (type->merges ? inputs->count > 1 : inputs->count <= most)
        return RF_OK;
    rf_short_text range;
    snprintf(range.text, sizeof range.text, "at most %zu inputs", most);
    const char *wanted = most > 1 ? range.text : "one input";
    return RF_SETTING_ERROR(inputs, "%s: %s takes %s, not %zu", rf_setting_path(inputs).text,
                            type->variant.name, type->merges ? "two or more inputs" : wanted,
                            inputs->count);
}

static rf_status connect_inputs(rf_config *config, rf_setting *layer, const rf_setting *above)
{
    if (!rf_setting_get(layer, "input")) {
        const char *name = above ? text_at(above, "name") : NULL;
        if (!above)
            RF_TRY(rf_inputs_only_feature(config, &name));
        if (!name)
            return RF_SETTING_ERROR(layer, "%s needs the key \"input\", as the first layer",
                                    rf_setting_path(layer).text);
        RF_TRY(rf_setting_put_text(&config->pool, layer, "input", name));
        RF_TRY(rf_setting_wrap(&config->pool, rf_setting_get(layer, "input"), NULL));
    }
    const rf_setting *inputs = rf_setting_get(layer, "input");
    RF_TRY(check_input_count(inputs, layer->row));
    for (const rf_setting *name = inputs->first; name; name = name->next)
        if (!is_above(rf_setting_get(config->layers, name->text), layer))
            RF_TRY(rf_inputs_use(config, name, layer));
    const rf_setting *weights = rf_setting_get(layer, "weights");
    if (weights && rf_setting_get(config->layers, weights->text))
        return rf_setting_refuse(weights, "the name of a data input");
    return weights ? rf_inputs_use(config, weights, layer) : RF_OK;
}

static rf_status check_share(const rf_setting *layers, const rf_setting *layer)
{
    const rf_setting *share = rf_setting_get(layer, "share");
    if (!share)
        return RF_OK;
    const rf_setting *owner = rf_setting_get(layers, share->text);
    if (!is_above(owner, layer) || owner->row != layer->row)
        return rf_setting_refuse(share, "the name of an earlier layer of the same kind");

    for (const rf_setting *entry = layer->first; entry; entry = entry->next) {
        bool freezes = strcmp(entry->key, "trainable") == 0 && !entry->integer &&
                       rf_setting_get(owner, "trainable")->integer;
        bool penalizes =
            strstr(entry->key, "_regularizer") && strcmp(entry->key, "activity_regularizer") != 0;
        if (freezes || penalizes)
            return RF_SETTING_ERROR(entry, "%s: the variables belong to \"%s\", so set it there",
                                    rf_setting_path(entry).text, share->text);
    }
    return RF_OK;
}

/* A dense layer has its number of units, or the table that it is tied to does. */
static rf_status check_tie(const rf_setting *layers, const rf_setting *layer)
{
    const rf_setting *tie = rf_setting_get(layer, "tie");
    if (!tie && strcmp(text_at(layer, "layer"), "dense") == 0 && !rf_setting_get(layer, "units"))
        return RF_SETTING_ERROR(layer, "%s needs the key \"units\", or \"tie\"",
                                rf_setting_path(layer).text);
    if (!tie)
        return RF_OK;
    const rf_setting *table = rf_setting_get(layers, tie->text);
    if (!is_above(table, layer) || strcmp(text_at(table, "layer"), "embedding") != 0)
        return rf_setting_refuse(tie, "the name of an earlier embedding layer");
    const rf_setting *misplaced = rf_setting_get(layer, "kernel_regularizer");
    if (!rf_setting_get(layer, "trainable")->integer &&
        rf_setting_get(rf_layer_tied_to(layer), "trainable")->integer)
        misplaced = rf_setting_get(layer, "trainable");
    if (misplaced)
        return RF_SETTING_ERROR(misplaced, "%s: the kernel belongs to \"%s\", so set it there",
                                rf_setting_path(misplaced).text, tie->text);
    return RF_OK;
}

rf_status rf_layers_connect(rf_config *config)
{
    const rf_setting *layers = config->layers, *above = NULL;
    for (rf_setting *layer = layers->first; layer; above = layer, layer = layer->next) {
        const char *name = text_at(layer, "name");
        if (rf_setting_get(layers, name) != layer)
            return RF_SETTING_ERROR(layer, "two layers are named \"%s\"", name);
        RF_TRY(connect_inputs(config, layer, above));
        RF_TRY(check_share(layers, layer));
        RF_TRY(check_tie(layers, layer));
    }
    RF_TRY(rf_heads_use_inputs(config));

    for (const rf_setting *layer = layers->first; layer; layer = layer->next) {
        const char *name = text_at(layer, "name");
        if (rf_inputs_have(config, name))
            return RF_SETTING_ERROR(layer,
                                    "the layer \"%s\" has the name of a data input, or is used "
                                    "before it is defined",
                                    name);
    }
    return RF_OK;
}
