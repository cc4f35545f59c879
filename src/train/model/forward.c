#include "train/model/forward.h"

#include <string.h>

#include "graph/graph.h"
#include "train/config/heads.h"
#include "train/model/layers/decoding.h"
#include "train/model/layers/sequence.h"
#include "train/model/losses.h"

/* A data input or a layer, on the path that was built last. */
typedef struct {
    const char *name;
    rf_layer_output output;
    rf_layer_effects effects;
    bool differs; /* in training */
} stage;

typedef struct {
    rf_graph *g;
    const rf_config *config;
    stage *stages; /* the data inputs, then the layers */
    size_t count;
    struct rf_decoding *decoding; /* or NULL */
    bool has_variables;           /* from an earlier build */
} builder;

static const char *name_of(const rf_setting *layer)
{
    return rf_setting_get(layer, "name")->text;
}

/* The config has made sure that there is one. */
static stage *find_stage(const builder *b, const char *name)
{
    stage *found = b->stages;
    while (strcmp(found->name, name) != 0)
        found++;
    return found;
}

/* A data input becomes what layers take at its first use. */
static rf_layer_output take_output(rf_graph *g, stage *from)
{
    rf_layer_output *out = &from->output;
    if (out->activation)
        return *out;
    rf_value x = out->fed;
    if (rf_value_dtype(x) != RF_FLOAT32)
        x = rf_cast(g, x, RF_FLOAT32);
    if (rf_value_shape(x).rank == 1)
        x = rf_expand_dims(g, x, 1);
    out->value = out->logits = x;
    out->activation = "linear";
    return *out;
}

static rf_status add_layer(const rf_layer *layer, rf_layer_output *out)
{
    const rf_layer_type *type = layer->settings->row;
    RF_TRY(layer->must_be_causal ? rf_layer_check_causal(layer) : RF_OK);
    RF_TRY(type->build(layer, out));
    RF_TRY(rf_graph_status(layer->g));
    if (layer->must_be_causal)
        RF_TRY(rf_layer_check_places(out, rf_layer_input_shape(layer, 0).dims[1]));
    if (type->axes == RF_AXES_KEPT || type->axes == RF_AXES_PROJECTED)
        rf_layer_inherit_mask(layer, out);
    if (rf_layer_setting(layer, "activity_regularizer"))
        rf_layer_penalize_examples(layer, "activity", rf_fill_padding(layer->g, out, 0));
    return RF_OK;
}

static rf_value both_updates(rf_graph *g, rf_value a, rf_value b)
{
    if (rf_value_is_valid(a) && rf_value_is_valid(b))
        return rf_group(g, RF_LIST(a, b));
    return rf_value_is_valid(a) ? a : b;
}

/* Repetition i has its variables in the scope "i". One of its inputs is the output of the one
 * before. `inputs` are the layer's. */
static rf_status add_repeated(rf_layer layer, rf_layer_output *inputs, rf_layer_output *out)
{
    rf_status status = RF_OK;
    for (; status == RF_OK && layer.repetition < rf_layer_setting(&layer, "repeat")->integer;
         layer.repetition++) {
        char number[16];
        snprintf(number, sizeof number, "%d", layer.repetition);
        rf_value earlier = layer.effects->update;
        layer.effects->update = RF_NONE;
        *out = (rf_layer_output){ .activation = "linear" };
        RF_WITH (rf_scope_variables(layer.g, number, RF_CREATE))
            status = add_layer(&layer, out);
        layer.effects->update = both_updates(layer.g, earlier, layer.effects->update);
        size_t chained = ((const rf_layer_type *)layer.settings->row)->chained_input;
        inputs[chained] = *out;
        layer.n_inputs = RF_MAX(layer.n_inputs, chained + 1);
    }
    return status;
}

static int64_t count_classes(const builder *b, const char *layer)
{
    const rf_head *head = rf_heads_find(b->config, layer);
    const char *target = head ? rf_setting_text(head->loss, "target") : NULL;
    const rf_input *source = target ? find_stage(b, target)->output.source : NULL;
    return source ? source->n_ids : 0;
}

/* A name's key is 64 random bits, so unlike a category's id it is of no use as an amount. */
static rf_status check_takes_keys(const rf_layer_type *type, const rf_layer_output *inputs,
                                  size_t count)
{
    for (size_t i = 0; type->axes != RF_AXES_LOOKED_UP && i < count; i++)
        if (inputs[i].source && inputs[i].source->spec->type == RF_INPUT_KEY)
            return rf_error(
                RF_ERR_TYPE,
                "it would take the keys of \"%s\" for amounts; put an embedding between them",
                inputs[i].source->name);
    return RF_OK;
}

static rf_status build_layer(const builder *b, const rf_setting *settings,
                             const rf_training_path *training, stage *own)
{
    rf_layer_output inputs[RF_MAX_LAYER_INPUTS];
    size_t n_inputs = 0;
    for (const rf_setting *name = rf_setting_get(settings, "input")->first; name; name = name->next)
        inputs[n_inputs++] = take_output(b->g, find_stage(b, name->text));
    RF_TRY(check_takes_keys(settings->row, inputs, n_inputs));
    const char *weighted_by = rf_setting_text(settings, "weights");
    RF_TRY(rf_graph_status(b->g));

    const rf_setting *owner = rf_layer_owner(settings);
    const rf_layer layer = {
        .g = b->g,
        .settings = settings,
        .owner = name_of(owner),
        .trainable = rf_setting_integer(owner, "trainable", false),
        .is_stored = b->config->trained,
        .seed = b->config->seed,
        .classes = count_classes(b, own->name),
        .inputs = inputs,
        .n_inputs = n_inputs,
        .weights = weighted_by ? &find_stage(b, weighted_by)->output : NULL,
        .training = training,
        .effects = &own->effects,
        .must_be_causal = b->config->inputs.at->spec.window > 0,
        .decoding = b->decoding,
    };
    own->output = (rf_layer_output){ .activation = "linear" };
    own->effects = (rf_layer_effects){ RF_NONE, RF_NONE };
    rf_reuse reuse = owner == settings && !training && !b->has_variables ? RF_CREATE : RF_REUSE;
    rf_status status = RF_OK;
    RF_WITH (rf_scope_variables(b->g, layer.owner, reuse))
        status = rf_setting_get(settings, "repeat") ? add_repeated(layer, inputs, &own->output)
                                                    : add_layer(&layer, &own->output);
    return status == RF_OK ? rf_graph_status(b->g) : status;
}

static rf_status build_path(const builder *b, const rf_training_path *training)
{
    stage *own = b->stages + b->count - b->config->layers->count;
    for (const rf_setting *layer = b->config->layers->first; layer; layer = layer->next, own++) {
        rf_status status = !training || own->differs ? build_layer(b, layer, training, own) : RF_OK;
        if (status != RF_OK)
            return rf_setting_locate(rf_error_wrap(status, "layer \"%s\"", own->name), layer);
    }
    return RF_OK;
}

static bool differs_in_training(const rf_setting *layer)
{
    const rf_layer_type *type = layer->row;
    return type->differs_in_training ||
           (type->noise_key && rf_setting_get(layer, type->noise_key)->number > 0);
}

/* Returns whether any differs in training. */
static bool add_layer_stages(builder *b)
{
    bool any = false;
    for (const rf_setting *layer = b->config->layers->first; layer; layer = layer->next) {
        bool differs = differs_in_training(layer);
        for (const rf_setting *name = rf_setting_get(layer, "input")->first; name;
             name = name->next)
            differs |= find_stage(b, name->text)->differs;
        b->stages[b->count++] = (stage){ .name = name_of(layer), .differs = differs };
        any |= differs;
    }
    return any;
}

static void gather_effects(const builder *b, rf_forward *out)
{
    for (size_t i = 0; i < b->count; i++) {
        rf_layer_effects effects = b->stages[i].effects;
        out->penalty = rf_add_penalties(b->g, out->penalty, effects.penalty);
        out->updates = both_updates(b->g, out->updates, effects.update);
    }
}

static rf_status build_paths(builder *b, rf_forward *out)
{
    const rf_config *config = b->config;
    bool any_differs = add_layer_stages(b);
    RF_TRY(build_path(b, NULL));
    size_t n_layers = config->layers->count;
    rf_value *outputs = rf_pool_alloc(&b->g->pool, n_layers, sizeof *outputs);
    if (!outputs)
        return RF_ERR_MEMORY;
    for (size_t i = 0; i < n_layers; i++)
        outputs[i] = b->stages[b->count - n_layers + i].output.value;
    *out = (rf_forward){ .layer_outputs = outputs };
    for (size_t i = 0; i < config->n_heads; i++) {
        const stage *output = find_stage(b, config->heads[i].output);
        out->heads[i].evaluation = output->output;
        out->heads[i].paths_differ =
            output->differs || rf_loss_differs_in_training(&config->heads[i]);
        any_differs |= out->heads[i].paths_differ;
    }

    rf_status status = RF_OK;
    RF_WITH (rf_scope_name(b->g, "training")) {
        if (any_differs && !config->trained) {
            out->step_and_worker = rf_placeholder(b->g, "step_and_worker", RF_INT64, RF_SHAPE(2));
            status = build_path(b, &(rf_training_path){ out->step_and_worker, config });
        }
        gather_effects(b, out);
    }
    for (size_t i = 0; i < config->n_heads; i++)
        out->heads[i].training = find_stage(b, config->heads[i].output)->output;
    return status == RF_OK ? rf_graph_status(b->g) : status;
}

rf_status rf_forward_build(rf_graph *g, const rf_config *config, const rf_forward_input *inputs,
                           size_t n_inputs, rf_forward *out)
{
    builder b = { g,        config, rf_alloc(n_inputs + config->layers->count, sizeof(stage)),
                  n_inputs, NULL,   false };
    if (!b.stages)
        return RF_ERR_MEMORY;
    for (size_t i = 0; i < n_inputs; i++)
        b.stages[i] = (stage){
            .name = inputs[i].source->name,
            .output = { .fed = inputs[i].fed,
                        .items = inputs[i].items,
                        .source = inputs[i].source },
            /* A new key gives its first row, and not zeros. */
            .differs = inputs[i].source->spec->type == RF_INPUT_KEY,
        };
    rf_status status = build_paths(&b, out);
    free(b.stages);
    return status;
}

rf_status rf_forward_build_again(rf_graph *g, const rf_config *config, rf_forward_input input,
                                 struct rf_decoding *decoding, rf_layer_output *out)
{
    builder b = {
        g, config, rf_alloc(1 + config->layers->count, sizeof(stage)), 1, decoding, true
    };
    if (!b.stages)
        return RF_ERR_MEMORY;
    b.stages[0] = (stage){ .name = input.source->name,
                           .output = { .fed = input.fed, .source = input.source } };
    add_layer_stages(&b);
    rf_status status = build_path(&b, NULL);
    *out = find_stage(&b, config->heads->output)->output;
    free(b.stages);
    return status;
}
