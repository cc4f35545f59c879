/* The GPUs of a job: those of this rank, and what all ranks must know to compile the same plans. */
#ifndef RF_RUNTIME_RANK_GPUS_H
#define RF_RUNTIME_RANK_GPUS_H

#include "runtime/executor/cards.h"
#include "runtime/rank/gpu_survey.h"
#include "transport/network.h"

/* A worker's GPU 0, as it was when the cluster opened. */
typedef struct rf_card_facts {
    rf_gpu_info info;
    int index;
    size_t free_bytes;
} rf_card_facts;

typedef struct rf_job_gpus {
    rf_cards cards;       /* none on a dedicated server */
    int each;             /* that every worker has; 0 in a job on CPUs */
    int *groups;          /* by worker: see gpu_groups in rf_target */
    rf_card_facts *facts; /* by worker */
} rf_job_gpus;

/* Collective. `device` is one of RF_DEVICE_NAMES, or NULL for "cpu". If one worker cannot use it,
 * all ranks fail with that worker's message. Release them even then. */
rf_status rf_job_gpus_open(rf_job_gpus *gpus, rf_network *network, const char *device);
void rf_job_gpus_release(rf_job_gpus *gpus);

/* For a job on GPUs, as in "4 x NVIDIA H100, linked directly". */
rf_short_text rf_job_gpus_describe(const rf_job_gpus *gpus, const rf_peers *peers);

#endif
