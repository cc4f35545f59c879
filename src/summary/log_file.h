/* A file that grows by whole entries. One that cannot be written in full is taken back, so that a
 * disk that was full for a while leaves a gap and no damage. Errors are RF_ERR_IO. */
#ifndef RF_SUMMARY_LOG_FILE_H
#define RF_SUMMARY_LOG_FILE_H

#include <stdio.h>
#include <sys/types.h>

#include "base/file.h"

/* Closed when zeroed. */
typedef struct rf_log_file {
    FILE *stream; /* write an entry here, and then commit it */
    off_t whole;  /* the size after the latest entry */
    rf_path path;
} rf_log_file;

/* Creates the file, or keeps its first `kept` bytes. */
rf_status rf_log_file_open(const char *path, off_t kept, rf_log_file *out);
void rf_log_file_close(rf_log_file *file);

/* Drops the entries after the first `kept` bytes. */
rf_status rf_log_file_cut(rf_log_file *file, off_t kept);

/* Hands the entry to the system, where readers see it and it outlives the process. */
rf_status rf_log_file_commit(rf_log_file *file);

/* A run outlives its logs. Reports this thread's message, unless `status` is RF_OK or *warned. */
void rf_warn_once(rf_status status, bool *warned);

#endif
