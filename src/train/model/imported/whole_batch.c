#include "train/model/imported/whole_batch.h"

#include <inttypes.h>
#include <string.h>

#include "ops/flow/custom_gradient.h"
#include "ops/replica/mean.h"
#include "ops/state/variable.h"
#include "train/model/imported/fixed_batch.h"
#include "train/model/imported/loss_scaling.h"

/* ---- What to combine, and what to refuse ---- */

static rf_status check_reduction(const rf_config *config, const rf_setting *name,
                                 rf_loss_scaling scaling)
{
    const rf_setting *key = rf_setting_get(config->graph, "loss_reduction");
    bool sums = key && strcmp(key->text, "sum") == 0;
    const char *problem = NULL;
    if (scaling == RF_SCALES_AS_SUM && !sums)
        problem = "is a sum, which grows with the batch; set model.loss_reduction to sum";
    else if (scaling == RF_SCALES_AS_MEAN && sums)
        problem = "is a mean, which does not grow with the batch; remove model.loss_reduction";
    else if (scaling == RF_SCALES_OTHERWISE && !key)
        problem = "may change with the size of the batch; set model.loss_reduction to sum to have "
                  "it divided by that size, or to mean to take it as it is";
    return problem ? RF_SETTING_ERROR(name, "%s: \"%s\" %s", rf_setting_path(name).text, name->text,
                                      problem)
                   : RF_OK;
}

/* A single value is its own mean, so nothing of it would pass a batch norm. */
static rf_status check_shares(const rf_config *config, const rf_node *statistic)
{
    if (!statistic || rf_config_smallest_part(config) > 1)
        return RF_OK;
    if (config->micro_batch)
        return RF_SETTING_ERROR(config->graph,
                                "node \"%s\" (%s) takes its statistics over each micro-batch, and "
                                "a batch size of %" PRId64 " leaves a micro-batch one value for "
                                "each channel; change train.micro_batch",
                                statistic->name, statistic->def->name, config->batch_size);
    return RF_SETTING_ERROR(config->graph,
                            "node \"%s\" (%s) takes its statistics over each worker's share here, "
                            "and a batch size of %" PRId64 " leaves a share one value for each "
                            "channel; raise train.batch_size to %d or more",
                            statistic->name, statistic->def->name, config->batch_size,
                            2 * config->workers);
}

/* A write that adds up something of the batch, such as its size. A step's one write of the parts'
 * mean suits a moving average, but not this. */
static const rf_node *find_tally(const rf_graph_path *path, const rf_coupling *coupling)
{
    for (size_t id = 0; id < path->graph->nodes.count; id++) {
        const rf_node *node = path->graph->nodes.at[id];
        if (RF_NODE_OP_IS(node, "AssignAdd") && coupling->of[id].is_mixed)
            return node;
    }
    return NULL;
}

/* Statistics belong to the micro-batch. Anything else that couples examples would be another
 * function there than the user wrote. */
static rf_status check_micro_batches(const rf_config *config, const rf_coupling *coupling,
                                     const rf_node *whole)
{
    const rf_node *coupled = coupling->obstacle ? coupling->obstacle : whole;
    if (!coupled)
        return check_shares(config, coupling->single_value);
    return RF_SETTING_ERROR(config->graph,
                            "node \"%s\" (%s) needs the whole batch at once, so train.micro_batch "
                            "would change it; remove that, or set model.training.synchronized to "
                            "false to apply it to each micro-batch",
                            coupled->name, coupled->def->name);
}

/* A worker differentiates the mean loss of its share, and the workers' gradients are averaged
 * afterwards. A custom gradient that clips, say, would give another result there. */
static rf_status check_custom_gradients(const rf_config *config, const rf_graph *g)
{
    for (size_t id = 0; id < g->nodes.count && (config->workers > 1 || config->micro_batch); id++) {
        const rf_node *node = g->nodes.at[id];
        if (node->def == &rf_op_custom_gradient && !rf_custom_gradient_only_scales(node))
            return RF_SETTING_ERROR(config->graph,
                                    "the custom gradient of node \"%s\" does more than scale each "
                                    "element, so it needs the whole batch at once; use one worker "
                                    "and no micro-batches, or set model.training.synchronized to "
                                    "false to apply it to each share",
                                    node->name);
    }
    return RF_OK;
}

static rf_status plan(const rf_config *config, rf_graph_path *path, const rf_sized_paths *sized,
                      rf_whole_batch *out)
{
    rf_coupling coupling;
    RF_TRY(rf_coupling_find(path, sized, &coupling));
    RF_TRY(rf_fixed_batch_check(config, path, &coupling));
    const rf_setting *loss = rf_graph_config_setting(config, path->is_training, "loss");
    bool loss_splits = true; /* into the losses of the shares */
    if (loss && path->results[RF_PATH_LOSS].rank == 0 && !config->trained) {
        rf_loss_scaling scaling;
        RF_TRY(rf_loss_scaling_measure(path, sized, &coupling, &scaling));
        RF_TRY(check_reduction(config, loss, scaling));
        loss_splits = scaling != RF_SCALES_OTHERWISE &&
                      !coupling.of[path->wanted[RF_PATH_LOSS].node->id].is_nonlinear;
    }
    if (!path->is_training)
        return RF_OK;

    const rf_setting *synchronized = rf_graph_config_setting(config, true, "synchronized");
    if (!rf_config_steps_together(config) || (synchronized && !synchronized->integer))
        return check_shares(config, coupling.single_value);
    RF_TRY(check_custom_gradients(config, path->graph));
    if (config->micro_batch)
        return check_micro_batches(config, &coupling,
                                   loss_splits ? find_tally(path, &coupling)
                                               : path->wanted[RF_PATH_LOSS].node);
    if (config->workers == 1)
        return RF_OK;
    if (coupling.obstacle)
        return RF_SETTING_ERROR(config->graph,
                                "node \"%s\" (%s) couples the examples of a batch other than by a "
                                "sum or a mean, so training would depend on the workers; use one "
                                "worker, or set model.training.synchronized to false to apply it "
                                "to each worker's share",
                                coupling.obstacle->name, coupling.obstacle->def->name);
    out->of = coupling.of;
    out->combines_all = coupling.has_statistics || !loss_splits;
    return RF_OK;
}

rf_status rf_whole_batch_plan(const rf_config *config, rf_graph_path *path, rf_whole_batch *out)
{
    *out = (rf_whole_batch){ 0 };
    rf_sized_paths sized;
    rf_status status = rf_sized_paths_open(config, path, &sized);
    if (status == RF_OK)
        status = plan(config, path, &sized, out);
    rf_sized_paths_close(&sized);
    return status;
}

/* ---- Combining ---- */

rf_value rf_whole_batch_examples(rf_graph *g, rf_whole_batch *batch)
{
    if (!batch->combines_all)
        return batch->share;
    if (!rf_value_is_valid(batch->whole)) {
        RF_WITH (rf_scope_apart(g, "training/examples/", NULL))
            batch->whole = rf_replica_sum(g, batch->share);
    }
    return batch->whole;
}

rf_combination rf_whole_batch_combination(const rf_whole_batch *batch, const rf_node *old)
{
    rf_combination how = batch->of ? batch->of[old->id].combination : RF_COMBINATION_NONE;
    return batch->combines_all || how == RF_COMBINATION_BATCH_NORM ? how : RF_COMBINATION_NONE;
}

void rf_whole_batch_adjust_inputs(rf_graph *g, rf_whole_batch *batch, const rf_node *old,
                                  rf_value *in)
{
    if (rf_whole_batch_combination(batch, old) != RF_COMBINATION_COUNT)
        return;
    rf_value *count = &in[old->n_in - 1];
    rf_value others = rf_subtract(g, rf_whole_batch_examples(g, batch), batch->share);
    rf_value more = rf_scale(g, rf_cast(g, others, RF_FLOAT64), batch->of[old->id].slope);
    *count = rf_add(g, *count, rf_cast(g, more, rf_value_dtype(*count)));
}

/* By way of the mean, which has the gradient. That leaves out a worker with no examples. */
static rf_value whole_sum(rf_graph *g, rf_whole_batch *batch, rf_value sum)
{
    rf_dtype dtype = rf_value_dtype(sum);
    if (!rf_dtype_in(dtype, RF_FLOATS))
        return rf_replica_sum(g, sum);
    rf_value mean = rf_divide(g, sum, rf_cast(g, batch->share, dtype));
    return rf_multiply(g, rf_batch_mean(g, mean, batch->share),
                       rf_cast(g, rf_whole_batch_examples(g, batch), dtype));
}

void rf_whole_batch_combine(rf_copy *copy, rf_whole_batch *batch, const rf_node *old)
{
    rf_graph *g = copy->to;
    rf_value *result = copy->outputs[old->id];
    rf_combination how = rf_whole_batch_combination(batch, old);
    if (how == RF_COMBINATION_SUM)
        *result = whole_sum(g, batch, *result);
    else if (how == RF_COMBINATION_MEAN)
        *result = rf_batch_mean(g, *result, batch->share);
}
