/* What is wrong with the ranks' machines, and what to do about it. */
#ifndef RF_TOOLS_DOCTOR_DOCTOR_H
#define RF_TOOLS_DOCTOR_DOCTOR_H

#include "base/memory.h"
#include "tools/doctor/connectivity.h"

/* Ranks that have the same problem share one of these. */
typedef struct rf_problem {
    const char *id; /* stable, for scripts */
    const char *text, *remedy;
    bool *ranks; /* whether each has it */
} rf_problem;

/* Set the first group, and zero the rest. */
typedef struct rf_diagnosis {
    rf_machines machines;
    rf_rdma_options rdma;
    bool needs_rdma;          /* since the user has asked for it */
    int gpu_workers;          /* the ranks below this need a GPU, likewise */
    rf_dead_links rdma_links; /* these two from rf_probe_job_links() */
    rf_failure refusal;

    bool knows_only_hosts; /* of the machines, since dead links kept the ranks from reporting */
    RF_VECTOR(rf_problem) problems;
    rf_pool pool;
    rf_status status;
} rf_diagnosis;

/* Looks only at what the ranks have reported. */
rf_status rf_diagnose(rf_diagnosis *diagnosis);

/* In place of that, after rf_probe_mpi_links() has found dead links. */
rf_status rf_diagnose_mpi_links(rf_diagnosis *diagnosis, rf_dead_links *links);

void rf_diagnosis_release(rf_diagnosis *diagnosis);

void rf_diagnosis_write_text(FILE *stream, const rf_diagnosis *diagnosis);
json_t *rf_diagnosis_json(const rf_diagnosis *diagnosis);

#endif
