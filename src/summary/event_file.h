/* TensorBoard's event files: records of a length, a message, and a checksum of each. */
#ifndef RF_SUMMARY_EVENT_FILE_H
#define RF_SUMMARY_EVENT_FILE_H

#include "base/memory.h"
#include "summary/event.pb-c.h"
#include "summary/log_file.h"

/* Closed when zeroed. */
typedef struct rf_event_file {
    rf_log_file log;
    RF_VECTOR(uint8_t) packed; /* kept, so that writing allocates nothing */
} rf_event_file;

/* Starts a file that readers take to be the folder's latest. Unless `purge_step` is 0, first drops
 * that step and later ones from the files that we wrote there before. Close it even after a
 * failure. */
rf_status rf_event_file_create(const char *folder, int64_t purge_step, rf_event_file *out);
void rf_event_file_close(rf_event_file *file);

/* Drops those steps without starting a file. The folder need not exist. */
rf_status rf_event_files_purge(const char *folder, int64_t step);

/* Sets the event's time and step. */
rf_status rf_event_file_add(rf_event_file *file, RfEvents__Event *event, int64_t step);

#endif
