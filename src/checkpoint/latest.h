/* Finding the newest checkpoint that is intact, and putting damaged ones out of the way. */
#ifndef RF_CHECKPOINT_LATEST_H
#define RF_CHECKPOINT_LATEST_H

#include "checkpoint/folders.h"
#include "checkpoint/pin.h"

/* Reads all of a checkpoint or a model. Errors: RF_ERR_FORMAT for damage. */
rf_status rf_checkpoint_check(const char *path);

typedef struct rf_found {
    rf_path path;
    char skipped[RF_MESSAGE_SIZE]; /* tells the user of the damaged ones after it; often empty */
    rf_pin pin; /* keeps a live run from pruning it; the caller releases it after a success */
} rf_found;

/* Errors: RF_ERR_FORMAT for damage, and only for that. */
typedef rf_status rf_checkpoint_trial(const char *path, void *context);

/* Tries the checkpoints under `prefix`, newest first, until one is not damaged. A NULL `trial`
 * stands for rf_checkpoint_check(). Changes nothing.
 *
 * Errors: RF_ERR_NOT_FOUND, with an empty path, if there are none; RF_ERR_FORMAT if all are
 *         damaged. */
rf_status rf_find_intact(const char *prefix, rf_checkpoint_trial *trial, void *context,
                         rf_found *out);

/* Checks the series' checkpoints from step `first` to `last`. Renames, reports and forgets the
 * damaged ones. */
rf_status rf_set_damaged_aside(rf_save_series *series, int64_t first, int64_t last);

#endif
