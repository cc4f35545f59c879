/* What the command line calls a MODEL. */
#ifndef RF_CHECKPOINT_MODEL_H
#define RF_CHECKPOINT_MODEL_H

#include "checkpoint/latest.h"
#include "rankflow/checkpoint.h"

/* Within a run folder. */
#define RF_RUN_MODEL_FILE "model.h5"
#define RF_RUN_CHECKPOINTS_FOLDER "checkpoints"
#define RF_RUN_CHECKPOINT_PREFIX RF_RUN_CHECKPOINTS_FOLDER "/step"

/* Turns a run folder, a checkpoint folder or a file into a path for rf_checkpoint_open(). A run
 * folder stands for its newest intact checkpoint, or for its model file if that is newer. Release
 * out->pin when the reading is done.
 *
 * Errors: RF_ERR_NOT_FOUND, which says what was looked for; RF_ERR_FORMAT if none is intact. */
rf_status rf_model_choose(const char *model, rf_found *out);

/* The same, but with the newest checkpoint even if it is damaged. */
rf_status rf_model_resolve(const char *model, rf_found *out);

/* The step of a checkpoint or a model file; -1 if it cannot be opened. */
int64_t rf_model_step(const char *path);

/* Writes one self-contained model file, atomically, with all but the optimizer's state. */
rf_status rf_checkpoint_write_model(rf_checkpoint *checkpoint, const char *path);

/* The same from the checkpoint PREFIX-STEP. */
rf_status rf_model_write(const char *prefix, int64_t step, const char *path);

#endif
