/* Losses: how a model's output is compared with its target. */
#ifndef RF_TRAIN_MODEL_LOSSES_H
#define RF_TRAIN_MODEL_LOSSES_H

#include "data/vocabulary.h"
#include "train/model/layers/layer.h"

typedef enum rf_target_kind {
    RF_TARGET_CLASS_IDS,     /* `truth` is int64 [rows] */
    RF_TARGET_DISTRIBUTIONS, /* each row of `truth` has a probability for each class */
    RF_TARGET_PROBABILITIES, /* each element is one */
    RF_TARGET_NUMBERS,
} rf_target_kind;

/* Both sides are cut into rows along the output's last axis. */
typedef struct rf_comparison {
    rf_target_kind kind;
    rf_value scores; /* [rows, width]: logits, or the output itself for numbers */
    rf_value truth;  /* float32 of the same shape, unless it is class ids */
    int64_t width, rows_per_example;
    /* One for each row, or for each element. Training takes `losses`, which have the class weights.
     */
    rf_value losses, unweighted_losses;
} rf_comparison;

extern const rf_choices rf_loss_types;

/* `settings` is a checked variant of those, and `target` is in its stored dtype. `names` are its
 * classes', and empty unless it is a category. */
rf_status rf_loss_build(rf_graph *g, const rf_setting *settings, const rf_layer_output *output,
                        rf_value target, const rf_vocabulary *names, rf_comparison *out);

/* For an output that has its own losses and no target to be compared with: `truth` is RF_NONE. */
rf_status rf_loss_build_alone(rf_graph *g, const rf_layer_output *output, rf_comparison *out);

/* Builders, for targets that are classes: each row's int64 class, or a float32 probability for each
 * score. A row of one score is of class 1 if its target is above a half. */
rf_value rf_true_classes(rf_graph *g, const rf_comparison *comparison);
rf_value rf_true_probabilities(rf_graph *g, const rf_comparison *comparison);

/* Refuses a batch of targets that the loss has no meaning for, and gives the example's index. */
rf_status rf_loss_check_targets(const rf_comparison *comparison, const rf_tensor *targets,
                                int64_t *example);

#endif
