#include "train/model/imported/serving.h"

#include <string.h>

#include "import/tensorflow/files/saved_model.h"
#include "train/model/imported/updates.h"

#define REMEDY                                                                            \
    "export a signature that calls the model with training=True, and name its output in " \
    "model.training.output; or name the serving output there, to train the model as it is served"

/* How many of the collection's variables are in the scope of `name`, and have names there that
 * start with `kind`. */
static size_t count_beside(rf_graph *g, const char *collection, const char *name, const char *kind)
{
    size_t scope = (size_t)(rf_path_name(name) - name), all = 0, count = 0;
    const rf_value *variables = rf_collection_get(g, collection, &all);
    for (size_t i = 0; i < all; i++) {
        const char *other = g->nodes.at[variables[i].node]->name;
        count +=
            strncmp(other, name, scope) == 0 && strncmp(other + scope, kind, strlen(kind)) == 0;
    }
    return count;
}

/* A frozen layer is in training as it is served. In a subclassed model all layers may share a
 * scope. Nothing tells whether a batch norm is frozen if it has neither a gamma nor a beta. */
static bool is_stale(const rf_replica *replica, const char *state)
{
    rf_graph *g = replica->g;
    if (rf_replica_is_updated(replica, state) ||
        rf_name_is_listed(rf_setting_get(replica->config->graph, "frozen"), state))
        return false;
    if (strncmp(rf_path_name(state), "moving_", strlen("moving_")) != 0)
        return count_beside(g, RF_TRAINABLE_VARIABLES, state, "");
    size_t norms = count_beside(g, RF_GLOBAL_VARIABLES, state, "moving_mean");
    return count_beside(g, RF_TRAINABLE_VARIABLES, state, "gamma") ||
           count_beside(g, RF_TRAINABLE_VARIABLES, state, "beta") ||
           (count_beside(g, RF_GLOBAL_VARIABLES, state, "gamma") < norms &&
            count_beside(g, RF_GLOBAL_VARIABLES, state, "beta") < norms) ||
           !norms;
}

/* A signature for training has these no more than that for serving. */
static rf_status check_penalties(const rf_config *config, const rf_saved_model *saved)
{
    if (saved->constraint)
        return RF_SETTING_ERROR(config->graph,
                                "%s, which Keras applies after each update, but which is in no "
                                "signature; to train without it, save the model without it",
                                saved->constraint);
    if (saved->hides_frozen && !rf_setting_get(config->graph, "frozen"))
        return RF_SETTING_ERROR(config->graph,
                                "tf.saved_model.save() does not say which of Keras 3's layers are "
                                "frozen; write the model with model.export(), or list them in "
                                "model.frozen, which may be []");
    if (saved->penalty && !rf_graph_config_setting(config, true, "loss"))
        return RF_SETTING_ERROR(
            config->graph,
            "the model adds a penalty to its loss (%s), which the config's loss "
            "would leave out; export a signature that gives the loss plus "
            "sum(model.losses), and name that in model.loss",
            saved->penalty);
    return RF_OK;
}

rf_status rf_replica_check_serving(const rf_replica *replica, const rf_graph_file *file)
{
    const rf_setting *model = replica->config->graph;
    const rf_saved_model *saved = file->saved_model;
    RF_TRY(saved ? check_penalties(replica->config, saved) : RF_OK);
    if (!saved || rf_setting_find(model, "training.output") ||
        rf_setting_find(model, "training.loss"))
        return RF_OK;
    if (saved->noise)
        return RF_SETTING_ERROR(model,
                                "the model has a layer that may draw random numbers in training "
                                "(\"%s\"), as dropout does, but its serving signature leaves that "
                                "out; " REMEDY,
                                saved->noise);
    for (size_t i = 0; i < saved->n_state; i++)
        if (is_stale(replica, saved->state[i]))
            return RF_SETTING_ERROR(model,
                                    "the layer of \"%s\" would update that variable in training, "
                                    "but the serving signature does not say how; list the layer in "
                                    "model.frozen; or " REMEDY,
                                    saved->state[i]);
    return RF_OK;
}

const char *rf_replica_describe_saved(const rf_replica *replica, const rf_graph_file *file)
{
    const rf_saved_model *saved = file->saved_model;
    if (!saved || !saved->is_traced || saved->has_configs)
        return NULL;
    return rf_graph_config_setting(replica->config, true, "loss")
               ? "the SavedModel trains on model.loss alone, with no constraint on its weights; "
                 "the file cannot show Keras's regularizers and constraints"
               : "the SavedModel trains on the config's loss alone, with no constraint on its "
                 "weights; the file cannot show Keras's regularizers and constraints";
}
