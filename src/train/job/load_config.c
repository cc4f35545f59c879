#include "train/job/load_config.h"

#include <math.h>
#include <string.h>

#include "base/file.h"
#include "base/spelling.h"
#include "train/config/checkpoint.h"
#include "train/config/cluster.h"
#include "train/config/graph.h"
#include "train/config/heads.h"
#include "train/config/inputs.h"
#include "train/config/inputs_keys.h"
#include "train/config/logging.h"
#include "train/config/train.h"
#include "train/model/layer_names.h"
#include "train/model/layers/layer.h"
#include "train/model/losses.h"
#include "train/model/metrics.h"
#include "train/model/optimizers.h"

#define MAX_FILE_BYTES ((size_t)1 << 20)

/* ---- The keys ---- */

static const rf_key layer_item = { .check = rf_check_variant, .table = &rf_layer_types };
static const rf_key metric_item = { .check = rf_check_metric };

static rf_status check_model(rf_pool *pool, const rf_key *key, rf_setting *model)
{
    if (model->kind == RF_SETTING_MAP && !rf_setting_get(model, "layer"))
        return rf_check_section(pool, &(rf_key){ key->name, .table = rf_graph_model_keys }, model);
    return rf_check_list(pool, key, model);
}

static const rf_key top_keys[] = {
    { "seed", rf_check_integer, "0", RF_FROM(0) },
    { "data", rf_check_section, .required = true, .table = rf_data_keys },
    { "inputs", .check = rf_check_inputs },
    { "model", check_model, .required = true, .min = 1, .max = RF_MAX_LAYERS,
      .table = &layer_item },
    { "loss", rf_check_variants, .max = RF_MAX_HEADS, .table = &rf_loss_types },
    { "metrics", rf_check_list, "[]", .max = RF_MAX_METRICS, .table = &metric_item },
    { "optimizer", rf_check_variant, .required = true, .table = &rf_optimizer_types },
    { "train", rf_check_section, "{}", .table = rf_train_keys },
    { "cluster", rf_check_section, "{}", .table = rf_cluster_keys },
    { "checkpoint", rf_check_section, "{}", .table = rf_checkpoint_keys },
    { "logging", rf_check_section, "{}", .table = rf_logging_keys },
    { 0 },
};

const char *rf_config_section_taking(const char *key)
{
    return rf_section_taking(top_keys, key);
}

/* ---- Overrides ---- */

rf_status rf_overrides_read(const char *const *settings, size_t count, rf_pool *pool,
                            rf_override **out)
{
    if (!(*out = rf_pool_alloc(pool, count + 1, sizeof **out)))
        return RF_ERR_MEMORY;
    for (size_t i = 0; i < count; i++) {
        const char *setting = settings ? settings[i] : NULL;
        const char *equals = setting ? strchr(setting, '=') : NULL;
        if (!equals)
            return rf_error(RF_ERR_ARGUMENT, "setting %zu is not KEY=VALUE", i);
        const char *key = rf_pool_format(pool, "%.*s", (int)(equals - setting), setting);
        if (!key)
            return RF_ERR_MEMORY;
        (*out)[i] = (rf_override){ setting, key, equals + 1 };
    }
    return RF_OK;
}

/* Gives the tree the paths that overrides may use, before any of it is checked. */
static rf_status make_reachable(rf_pool *pool, rf_setting *root)
{
    for (const rf_key *key = top_keys; key->name; key++) {
        rf_setting *value = rf_setting_get(root, key->name);
        if (value && value->kind == RF_SETTING_SCALAR && rf_key_takes_variant(key))
            RF_TRY(rf_setting_wrap(pool, value, ((const rf_choices *)key->table)->tag));
    }
    const rf_setting *inputs = rf_setting_get(root, "inputs");
    for (rf_setting *input = inputs ? inputs->first : NULL; input; input = input->next)
        if (input->kind == RF_SETTING_SCALAR)
            RF_TRY(rf_setting_wrap(pool, input, "type"));
    return rf_layers_name(pool, rf_setting_get(root, "model"));
}

static rf_status refuse_item(const rf_setting *list, const char *name, const rf_setting *value)
{
    rf_nearest nearest = { .word = name };
    for (const rf_setting *item = list->first; item; item = item->next)
        if (item->kind == RF_SETTING_MAP && rf_setting_get(item, "name"))
            rf_nearest_offer(&nearest, rf_setting_get(item, "name")->text);
    if (!nearest.best)
        return RF_SETTING_ERROR(value, "%s is a list; set all of it", rf_setting_path(list).text);
    return RF_SETTING_ERROR(value, "%s has nothing named \"%s\"; the nearest name is \"%s\"",
                            rf_setting_path(list).text, name, nearest.best);
}

/* Replaces a named item of a list. It keeps its name unless it brings another. */
static rf_status replace_item(rf_pool *pool, rf_setting *item, const char *name, rf_setting *value)
{
    if (value->kind != RF_SETTING_MAP)
        return RF_SETTING_ERROR(value, "%s must be a map", rf_setting_path(item).text);
    *item = (rf_setting){ RF_SETTING_MAP, .text = "", .parent = item->parent, .next = item->next,
                          .origin = value->origin };
    RF_TRY(rf_setting_put_text(pool, item, "name", name));
    for (rf_setting *entry = value->first, *next; entry; entry = next) {
        next = entry->next;
        rf_setting_put(item, entry->key, entry);
    }
    return RF_OK;
}

/* Of the path's first key. That ends at a dot, unless it is a column's name that has dots. */
static size_t first_key_length(const rf_setting *parent, const char *path)
{
    size_t length = strcspn(path, ".");
    for (const rf_setting *child = parent->first; child && child->key; child = child->next) {
        size_t own = strlen(child->key);
        if (own > length && strncmp(path, child->key, own) == 0 && (!path[own] || path[own] == '.'))
            length = own;
    }
    return length;
}

/* Makes the maps along `path` where there are none. */
static rf_status put_at(rf_pool *pool, rf_setting *parent, const char *path, rf_setting *value)
{
    int length = (int)first_key_length(parent, path);
    const char *key = rf_pool_format(pool, "%.*s", length, path);
    if (!key)
        return RF_ERR_MEMORY;
    if (!length)
        return RF_SETTING_ERROR(value, "the key has an empty part");
    rf_setting *child = rf_setting_get(parent, key);
    if (parent->kind == RF_SETTING_LIST && !child)
        return refuse_item(parent, key, value);
    if (parent->kind == RF_SETTING_LIST && !path[length])
        return replace_item(pool, child, key, value);
    if (!path[length]) {
        rf_setting_put(parent, key, value);
        return RF_OK;
    }
    if (!child || (child->kind != RF_SETTING_MAP && child->kind != RF_SETTING_LIST)) {
        child = rf_setting_create(pool, RF_SETTING_MAP, "", value);
        if (!child)
            return RF_ERR_MEMORY;
        rf_setting_put(parent, key, child);
    }
    return put_at(pool, child, path + length + 1, value);
}

static rf_status parse(rf_pool *pool, rf_origin origin, const char *text, size_t size,
                       rf_setting **out)
{
    origin.name = rf_pool_format(pool, "%s", origin.name);
    const rf_origin *kept = origin.name ? rf_pool_copy(pool, &origin, 1, sizeof origin) : NULL;
    return kept ? rf_settings_parse(pool, kept, text, size, out) : RF_ERR_MEMORY;
}

static rf_status apply(rf_pool *pool, rf_setting *root, const rf_override *override)
{
    rf_setting *value = NULL;
    RF_TRY(parse(pool, (rf_origin){ .name = override->origin }, override->value,
                 strlen(override->value), &value));
    if (strlen(override->key) >= sizeof(rf_short_text))
        return RF_SETTING_ERROR(value, "the key is too long");
    RF_TRY(put_at(pool, root, override->key, value));
    return make_reachable(pool, root);
}

/* ---- Resolving ---- */

/* A key that is left out reads as zeros and NULLs. */
static const rf_setting *at(const rf_config *config, const char *path)
{
    static const rf_setting nothing;
    const rf_setting *setting = rf_setting_find(config->root, path);
    return setting ? setting : &nothing;
}

static void read_cluster_members(rf_config *config)
{
    config->workers = (int)at(config, "cluster.workers")->integer;
    config->servers = (int)at(config, "cluster.ps")->integer;
    config->only_tables_on_ps = strcmp(at(config, "cluster.ps_holds")->text, "tables") == 0;
    config->threads = (int)at(config, "cluster.threads")->integer;
    config->timeout = at(config, "cluster.timeout")->number;
    config->transport = at(config, "cluster.transport")->text;
}

static void read_members(rf_config *config)
{
    config->seed = at(config, "seed")->integer;
    config->held_out = at(config, "data.validation")->number;
    const rf_setting *model = at(config, "model");
    *(model->kind == RF_SETTING_MAP ? &config->graph : &config->layers) = model;
    config->optimizer = at(config, "optimizer");

    int64_t epochs = at(config, "train.epochs")->integer;
    int64_t steps = at(config, "train.steps")->integer;
    double max_time = at(config, "train.max_time")->number;
    config->epochs = epochs ? epochs : INT64_MAX;
    config->steps = steps ? steps : INT64_MAX;
    config->max_time = max_time > 0 ? max_time : (double)INFINITY;
    config->mode = at(config, "train.mode")->text;
    config->async = strcmp(config->mode, "sync") != 0;
    config->backup_workers = (int)at(config, "train.backup_workers")->integer;
    config->staleness =
        strcmp(config->mode, "ssp") == 0 ? at(config, "train.staleness")->integer : INT64_MAX;
    config->shuffle = at(config, "train.shuffle")->integer;
    config->micro_batch = at(config, "train.micro_batch")->integer;
    config->batch_size = at(config, "train.batch_size")->integer;
    config->log_every = at(config, "train.log_every")->integer;
    config->continues = at(config, "train.continue_from")->text;
    config->init_from = at(config, rf_config_start_key(config))->text;
    config->init_skip = at(config, "train.init_skip");

    read_cluster_members(config);
}

static rf_status resolve_metrics(rf_pool *pool, const rf_setting *metrics)
{
    for (rf_setting *metric = metrics->first; metric; metric = metric->next) {
        RF_TRY(rf_check_metric(pool, &metric_item, metric));
        for (const rf_setting *earlier = metrics->first; earlier != metric; earlier = earlier->next)
            if (strcmp(earlier->text, metric->text) == 0)
                return RF_SETTING_ERROR(metric, "%s lists %s twice", rf_setting_path(metrics).text,
                                        metric->text);
    }
    return RF_OK;
}

static rf_status resolve_heads(rf_config *config)
{
    RF_TRY(rf_heads_read(config));
    for (size_t i = 0; i < config->n_heads; i++) {
        RF_TRY(resolve_metrics(&config->pool, config->heads[i].metrics));
        RF_TRY(resolve_metrics(&config->pool, config->heads[i].weighted_metrics));
    }
    return RF_OK;
}

static rf_status resolve(rf_config *config, rf_origin origin, const char *text, size_t size,
                         const rf_override *overrides, size_t n_overrides)
{
    rf_pool *pool = &config->pool;
    RF_TRY(parse(pool, origin, text, size, &config->root));
    rf_setting *root = config->root;
    if (root->kind == RF_SETTING_NULL)
        return rf_error(RF_ERR_ARGUMENT, "%s is empty", origin.name);
    if (root->kind != RF_SETTING_MAP)
        return rf_setting_refuse(root, "a map with the keys data, model, loss and optimizer");
    RF_TRY(make_reachable(pool, root));
    for (size_t i = 0; i < n_overrides; i++)
        RF_TRY(apply(pool, root, &overrides[i]));

    RF_TRY(rf_check_section(pool, &(rf_key){ .table = top_keys }, root));
    RF_TRY(rf_optimizer_resolve_groups(pool, at(config, "optimizer")));
    if (!rf_setting_find(root, "train.epochs") && !rf_setting_find(root, "train.steps"))
        RF_TRY(rf_config_put_integer(config, "train", "epochs", 1));
    read_members(config);
    if (config->continues && rf_setting_find(root, "train.init_from"))
        return RF_SETTING_ERROR(at(config, "train.init_from"),
                                "train has both init_from and continue_from; keep one");
    RF_TRY(resolve_heads(config));
    RF_TRY(rf_inputs_read_csv_options(config));
    RF_TRY(config->graph ? rf_graph_config_connect(config) : rf_layers_connect(config));
    return rf_settings_format(root, &config->text);
}

static rf_status load(const char *path, bool starts_here, const rf_override *overrides,
                      size_t n_overrides, rf_config *config)
{
    *config = (rf_config){ 0 };
    rf_path parent;
    RF_TRY(rf_path_parent(path, &parent));
    const char *folder = rf_pool_format(&config->pool, "%s", parent.text);
    rf_path absolute;
    RF_TRY(rf_path_absolute(NULL, path, &absolute));
    config->file = rf_pool_format(&config->pool, "%s", absolute.text);
    if (!folder || !config->file)
        return RF_ERR_MEMORY;
    char *text = NULL;
    size_t size = 0;
    RF_TRY(rf_file_read(path, MAX_FILE_BYTES, &text, &size));
    rf_status status = resolve(config, (rf_origin){ path, starts_here ? NULL : folder, true }, text,
                               size, overrides, n_overrides);
    free(text);
    return status;
}

rf_status rf_config_load(const char *path, const rf_override *overrides, size_t n_overrides,
                         rf_config *config)
{
    return load(path, false, overrides, n_overrides, config);
}

rf_status rf_config_load_here(const char *path, const rf_override *overrides, size_t n_overrides,
                              rf_config *config)
{
    return load(path, true, overrides, n_overrides, config);
}

rf_status rf_config_parse(const char *name, const char *text, const rf_override *overrides,
                          size_t n_overrides, rf_config *config)
{
    *config = (rf_config){ 0 };
    return resolve(config, (rf_origin){ name, NULL, true }, text, strlen(text), overrides,
                   n_overrides);
}

rf_status rf_config_of_cluster(const rf_override *overrides, size_t n_overrides, rf_config *config)
{
    static const rf_key keys[] = {
        { "cluster", rf_check_section, "{}", .table = rf_cluster_keys },
        { 0 },
    };
    *config = (rf_config){ 0 };
    RF_TRY(parse(&config->pool, (rf_origin){ .name = "the flags" }, "{}", 2, &config->root));
    for (size_t i = 0; i < n_overrides; i++)
        RF_TRY(apply(&config->pool, config->root, &overrides[i]));
    RF_TRY(rf_check_section(&config->pool, &(rf_key){ .table = keys }, config->root));
    read_cluster_members(config);
    return rf_settings_format(config->root, &config->text);
}
