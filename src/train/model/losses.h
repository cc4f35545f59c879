/* Losses: how a model's output is compared with its target. */
#ifndef RF_TRAIN_MODEL_LOSSES_H
#define RF_TRAIN_MODEL_LOSSES_H

#include "data/categories/vocabulary.h"
#include "train/model/forward.h"

#define RF_MAX_METRICS 14 /* in one list */

typedef enum rf_target_kind {
    RF_TARGET_CLASS_IDS,     /* `truth` is int64 [rows] */
    RF_TARGET_DISTRIBUTIONS, /* each row of `truth` has a probability for each class */
    RF_TARGET_PROBABILITIES, /* each element is one */
    RF_TARGET_NUMBERS,
} rf_target_kind;

/* Both sides are cut into rows along the output's last axis. */
typedef struct rf_comparison {
    rf_target_kind kind;
    bool is_in_batch; /* the classes are the batch's candidates, so `width` is RF_UNKNOWN */
    rf_value scores;  /* [rows, width]: logits, or the output itself for numbers */
    rf_value truth;   /* float32 of the same shape, unless it is class ids */
    int64_t width, rows_per_example;
    /* One for each row, or for each element, under the sample weights. Training takes `losses`,
     * which have the class weights too. */
    rf_value losses, validation_losses;
    rf_value weights; /* the sample weights, float32 [rows]; or RF_NONE */
    /* Bool [rows], false where the output is padding; or RF_NONE. The losses and the weights are 0
     * there, and means are over the other rows. */
    rf_value mask;
    rf_value cross_entropy; /* [rows], if the loss has computed it with no smoothing; or RF_NONE */
} rf_comparison;

extern const rf_choices rf_loss_types;

/* A head's loss that is being built. */
typedef struct rf_loss {
    rf_graph *g;
    const rf_setting *settings; /* a checked variant of those */
    const rf_layer_output *output;
    /* The data inputs that the keys of these names ask for. Zeroed where there is no such key. */
    rf_forward_input target, sample_weight, candidate_ids, candidate_sampling_probability;
    const rf_training_path *training; /* NULL on the path that evaluates */
    int64_t seed;                     /* the config's */
} rf_loss;

rf_status rf_loss_build(const rf_loss *loss, rf_comparison *out);

/* For an output that has its own losses and no target to be compared with: `truth` is RF_NONE. */
rf_status rf_loss_build_alone(rf_graph *g, const rf_layer_output *output, rf_comparison *out);

/* Whether it must be built again for training, even on the same output. */
bool rf_loss_differs_in_training(const rf_head *head);

/* Whether its scores in training are of a few classes only, so that metrics mean nothing there. */
bool rf_loss_samples_classes(const rf_head *head);

/* Whether an example's loss depends on the others in its batch. */
bool rf_loss_is_in_batch(const rf_head *head);

/* A builder: `values`, one for each row or for each element, times their rows' sample weights. */
rf_value rf_weigh_rows(rf_graph *g, rf_value values, const rf_comparison *comparison);

/* A builder: such values, with 0 in the rows that are padding. */
rf_value rf_zero_padded_rows(rf_graph *g, rf_value values, const rf_comparison *comparison);

/* Builders, for targets that are classes: each row's int64 class, or a float32 probability for each
 * score. A row of one score is of class 1 if its target is above a half. */
rf_value rf_true_classes(rf_graph *g, const rf_comparison *comparison);
rf_value rf_true_probabilities(rf_graph *g, const rf_comparison *comparison);

/* Refuses a batch of targets that the loss has no meaning for, and gives the example's index. */
rf_status rf_loss_check_targets(const rf_comparison *comparison, const rf_tensor *targets,
                                int64_t *example);

#endif
