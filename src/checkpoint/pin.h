/* A reader pins a checkpoint or a model file, and a saver that would prune it then leaves it for a
 * later save. A pin is a shared lock on the index, or on the one file, so it ends with its process
 * and needs no right to write. A file system without locks has no pins. */
#ifndef RF_CHECKPOINT_PIN_H
#define RF_CHECKPOINT_PIN_H

#include <stdio.h>

#include "base/status.h"

/* Empty when zeroed. */
typedef struct rf_pin {
    FILE *file;
} rf_pin;

/* Empty if `path` cannot be opened, which reading it will then report. */
rf_pin rf_pin_take(const char *path);
void rf_pin_release(rf_pin *pin);

/* Whether what was pinned at `path` has since been removed, or replaced by another. */
bool rf_pin_is_stale(const rf_pin *pin, const char *path);

/* For a saver. False if a reader has pinned `path`; otherwise none can until *out is released. */
bool rf_pin_exclude(const char *path, rf_pin *out);

#endif
