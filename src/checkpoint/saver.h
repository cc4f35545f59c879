/* What the trainer asks of a saver beyond the public calls. */
#ifndef RF_CHECKPOINT_SAVER_H
#define RF_CHECKPOINT_SAVER_H

#include "checkpoint/folders.h"
#include "rankflow/checkpoint.h"

typedef struct rf_save_extras {
    rf_spared spared;
    /* Runs once the checkpoint is in place, as a part of the save, and so perhaps on its thread. */
    rf_status (*then)(void *context);
    void *context;
    bool variables_rest; /* nobody writes them until the save has ended, so they need no copy */
} rf_save_extras;

rf_status rf_saver_save_with(rf_saver *saver, const char *prefix, int64_t step,
                             rf_save_extras extras);

#endif
