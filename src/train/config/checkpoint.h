/* The config's `checkpoint` and `train.early_stopping` sections. */
#ifndef RF_TRAIN_CONFIG_CHECKPOINT_H
#define RF_TRAIN_CONFIG_CHECKPOINT_H

#include "yaml/schema.h"

extern const rf_key rf_checkpoint_keys[], rf_early_stopping_keys[];

/* A score to improve. */
typedef struct rf_goal {
    const rf_setting *monitor; /* its name; NULL if there is no such goal */
    bool higher_is_better;
    double min_delta;
} rf_goal;

typedef struct rf_saving {
    int64_t every_steps, period; /* 0 for never */
    double every_seconds;        /* infinite for never */
    rf_goal goal;                /* with save_best_only */
    bool weights_only, verbose;
    int keep;
    bool is_default; /* in how often it saves, and in what it keeps */
} rf_saving;

typedef struct rf_stopping {
    rf_goal goal;
    const rf_setting *baseline; /* or NULL */
    int64_t patience, start_from_epoch;
    bool restores_best, verbose;
} rf_stopping;

/* From a checked config, which they borrow. */
rf_saving rf_saving_from(const rf_setting *root);
rf_stopping rf_stopping_from(const rf_setting *root);

#endif
