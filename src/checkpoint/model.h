/* What the command line calls a MODEL. */
#ifndef RF_CHECKPOINT_MODEL_H
#define RF_CHECKPOINT_MODEL_H

#include "base/file.h"

/* Within a run folder. */
#define RF_RUN_MODEL_FILE "model.h5"
#define RF_RUN_CHECKPOINT_PREFIX "checkpoints/step"

/* Turns a run folder, a checkpoint folder or a file into a path for rf_checkpoint_open(). A run
 * folder stands for its latest checkpoint or, with none, for its model file.
 *
 * Errors: RF_ERR_NOT_FOUND, which says what was looked for. */
rf_status rf_model_resolve(const char *model, rf_path *out);

#endif
