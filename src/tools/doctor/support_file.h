/* `rankflow doctor --report FILE`: one JSON file with all that a reader who lacks the hosts needs
 * to know of them. It holds no command line, and only those variables that are listed by name. */
#ifndef RF_TOOLS_DOCTOR_SUPPORT_FILE_H
#define RF_TOOLS_DOCTOR_SUPPORT_FILE_H

#include "tools/doctor/doctor.h"
#include "train/config/config.h"

/* On rank 0: the diagnosis alone, for ranks that cannot all talk. */
rf_status rf_support_file_write(const char *path, const rf_diagnosis *diagnosis);

/* Collective. Also runs short benchmarks over every transport, which check their payloads. A
 * failure ends the job, so the file is written before each, and names the one that is to come. */
void rf_support_file_gather(const char *path, const rf_diagnosis *diagnosis,
                            const rf_config *config, int rank);

#endif
