/* What the trainer asks of a saver beyond the public calls. */
#ifndef RF_CHECKPOINT_SAVER_H
#define RF_CHECKPOINT_SAVER_H

#include "checkpoint/folders.h"
#include "rankflow/checkpoint.h"

typedef struct rf_save_extras {
    rf_spared spared;
    /* These are parts of the save, and so may run on its thread. `may_write` can forbid it, before
     * the first file and again before the commit. `then` runs once the checkpoint is in place. */
    rf_status (*may_write)(void *context);
    rf_status (*then)(void *context);
    void *context;
    bool variables_rest; /* nobody writes them until the save has ended, so they need no copy */
} rf_save_extras;

rf_status rf_saver_save_with(rf_saver *saver, const char *prefix, int64_t step,
                             rf_save_extras extras);

/* Like rf_saver_wait(), but a save that is still under way gives RF_OK at once. */
rf_status rf_saver_poll(rf_saver *saver);

#endif
