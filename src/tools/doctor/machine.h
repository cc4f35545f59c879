/* What each rank finds where it runs: for a benchmark's record, and for the doctor. */
#ifndef RF_TOOLS_DOCTOR_MACHINE_H
#define RF_TOOLS_DOCTOR_MACHINE_H

#include "base/json.h"
#include "base/threads.h"
#include "runtime/rank/gpu_survey.h"
#include "tools/doctor/interfaces.h"
#include "transport/verbs/rdma.h"

#define RF_UNLIMITED SIZE_MAX

typedef enum rf_vector_level {
    RF_VECTORS_OLDER, /* or not x86 */
    RF_VECTORS_AVX,
    RF_VECTORS_AVX2,
    RF_VECTORS_AVX512,
} rf_vector_level;

/* Only the doctor looks for these. */
typedef struct rf_machine_gpus {
    char device[8];         /* empty unless they were looked for */
    rf_short_text software; /* empty without the plug-in */
    rf_gpu_survey seen;
    bool takes_one;                /* as a worker of a job on GPUs */
    char failure[RF_MESSAGE_SIZE]; /* why the device cannot be used, if so */
} rf_machine_gpus;

/* Plain bytes. */
typedef struct rf_machine {
    char host[128];
    int first_on_host; /* a rank */
    rf_short_text version, system, cpu, mpi, blas, hdf5;
    int mpi_thread_level;

    cpu_set_t cores;        /* that the rank is bound to */
    cpu_set_t usable_cores; /* that it could be: the host's, less what a batch system withholds */
    rf_cpu_limits limits;   /* for its quotas */
    rf_vector_level vectors;
    int threads_per_core;  /* which those sets count as cores */
    char blas_kernels[32]; /* OpenBLAS's name for them */
    bool blas_is_forced;   /* by OPENBLAS_CORETYPE */
    bool has_verbs;        /* in this build */

    size_t locked_memory;
    size_t shared_memory, free_shared_memory; /* 0 if it cannot be used */

    rf_interfaces interfaces;

    char kernel_rdma_device[64]; /* any that the kernel has, whether or not libibverbs sees it */
    rf_rdma_ports ports;
    rf_short_text firmware[RF_RDMA_MAX_PORTS]; /* of each port's adapter, if the kernel says */
    rf_short_text tcp_cause; /* for the doctor: why MPI would not use the adapter, if so */

    rf_machine_gpus gpus;
} rf_machine;

/* By rank. Release `at` with free(). */
typedef struct rf_machines {
    rf_machine *at;
    int count;
} rf_machines;

/* Local, with MPI started. */
void rf_machine_survey(rf_machine *out);

/* Collective, outside an open cluster. */
rf_status rf_machines_gather(const rf_machine *own, double timeout, rf_machines *out);

static inline bool rf_machines_share_host(const rf_machines *machines, int a, int b)
{
    return machines->at[a].first_on_host == machines->at[b].first_on_host;
}

/* Sets each `first_on_host`, which must be 0, from the names. */
void rf_machines_group_by_host(rf_machines *machines);
int rf_machines_count_hosts(const rf_machines *machines);

/* "rank 3 (node7)", safe to print. */
rf_short_text rf_machines_name(const rf_machines *machines, int rank);

/* "0-3,8". */
rf_short_text rf_cores_text(const cpu_set_t *cores);
const char *rf_thread_level_name(int level);
const char *rf_link_layer_name(rf_link_layer link);

json_t *rf_machines_json(const rf_machines *machines);

#endif
