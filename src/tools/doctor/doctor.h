/* What is wrong with the ranks' machines, and what to do about it. */
#ifndef RF_TOOLS_DOCTOR_DOCTOR_H
#define RF_TOOLS_DOCTOR_DOCTOR_H

#include "base/memory.h"
#include "tools/doctor/machine.h"

/* Ranks that have the same problem share one of these. */
typedef struct rf_problem {
    const char *id; /* stable, for scripts */
    const char *text, *remedy;
    bool *ranks; /* whether each has it */
} rf_problem;

/* Set the first three, and zero the rest. */
typedef struct rf_diagnosis {
    rf_machines machines;
    rf_rdma_options rdma;
    bool needs_rdma; /* since the user has asked for it */

    RF_VECTOR(rf_problem) problems;
    rf_pool pool;
    rf_status status;
} rf_diagnosis;

/* Looks only at what the ranks have reported. */
rf_status rf_diagnose(rf_diagnosis *diagnosis);
void rf_diagnosis_release(rf_diagnosis *diagnosis);

void rf_diagnosis_write_text(FILE *stream, const rf_diagnosis *diagnosis);
void rf_diagnosis_write_json(FILE *stream, const rf_diagnosis *diagnosis);

#endif
