/* The lock by which one job owns a run folder. The system drops it when its holder dies. */
#ifndef RF_TRAIN_STATE_FOLDER_LOCK_H
#define RF_TRAIN_STATE_FOLDER_LOCK_H

#include <stdio.h>

#include "base/file.h"
#include "train/config/attempt.h"

/* Not held when zeroed. */
typedef struct rf_folder_lock {
    FILE *file;
    rf_path path;

    /* What taking it added, and releasing it takes away again unless a run has begun. */
    bool made_file;
    int made_folders;
} rf_folder_lock;

/* Makes the folder if there is none. Succeeds on a file system that has no locks. Release it even
 * after a failure.
 *
 * Errors: RF_ERR_STATE if a live job has it. */
rf_status rf_folder_lock_take(const char *folder, rf_attempt attempt, rf_folder_lock *lock);
void rf_folder_lock_release(rf_folder_lock *lock, bool run_has_begun);

/* The attempt that last took the lock, whether or not it still has it; zeroed if none has. */
rf_attempt rf_folder_lock_last_holder(const char *folder);

/* Lets another take the lock, though its holder may live. */
rf_status rf_folder_lock_break(const char *folder);

/* False once the folder has been removed or replaced. */
bool rf_folder_lock_is_in_place(const rf_folder_lock *lock);

/* Whether a live job holds the folder. Creates nothing. */
bool rf_run_folder_is_in_use(const char *folder);

#endif
