/* Whom a plan is for. A pass reads the graph and this, and nothing else about the job.
 *
 * A running job's target comes from its cluster, and an imagined job's from rf_target_imagine().
 * Both hold only facts. What follows from them for a plan is decided by the functions below. */
#ifndef RF_COMPILE_TARGET_H
#define RF_COMPILE_TARGET_H

#include "graph/graph.h"
#include "transport/fabric.h"

typedef struct rf_target {
    rf_roles roles;
    rf_fabric fabric;
    int client;  /* the worker that runs the session */
    int threads; /* of the client, or 0 where that is not known */

    int gpus;         /* that each worker has. Dedicated servers have none. */
    bool prefers_gpu; /* for nodes that ask for no kind of device */
    /* By worker: those with the same number can map each other's GPU memory. NULL if none can. */
    const int *gpu_groups;

    bool soft_placement, log_placement, check_numerics;
} rf_target;

/* What a user says of a job that is not running. */
typedef struct rf_imagined_job {
    rf_roles roles;
    int hosts; /* like this one, and no more than the ranks, which fill them evenly and in order */
    const int *placement; /* or NULL. As rf_fabric's `hosts`, where they are not filled so. */
    const char *transport;
    int threads; /* 0 for each rank's share of the cores */
    bool has_gpus;
} rf_imagined_job;

/* Worker 0's target. It points into `pool`. */
rf_status rf_target_imagine(const rf_imagined_job *job, rf_pool *pool, rf_target *out);

#define RF_JOB_HUB "hub" /* only in plans. Its tasks are numbered by their ranks. */

rf_device rf_task_device(rf_roles roles, int task);

/* For a device that names a job and a task, as those of a plan's nodes all do. */
int rf_device_task(rf_roles roles, const rf_device *device);

/* The first rank of the task's host. */
static inline int rf_target_host(const rf_target *target, int task)
{
    const int *hosts = target->fabric.hosts;
    return hosts ? hosts[rf_roles_rank_of(target->roles, task)] : 0;
}

static inline bool rf_target_crosses_hosts(const rf_target *target, int from_task, int to_task)
{
    return rf_target_host(target, from_task) != rf_target_host(target, to_task);
}

/* Those of the client's host, with the client. */
int rf_target_workers_of_host(const rf_target *target);

/* Whether any host has several workers that can share a hub. All workers get the same answer. */
bool rf_target_has_hubs(const rf_target *target);

/* Errors: RF_ERR_UNSUPPORTED if its workers cannot multiply in that precision. */
rf_status rf_target_check_precision(const rf_target *target, rf_precision precision);

/* Whether hosts talk over TCP, which wants smaller chunks. All workers get the same answer. */
bool rf_target_has_slow_links(const rf_target *target);

/* Whether it pays to send a worker its next step's weights early: see weight_prefetch.h. */
bool rf_target_prefetches_weights(const rf_target *target);

/* Whether one kernel of so many multiply-adds keeps all of the client's threads busy. */
bool rf_target_fills_threads(const rf_target *target, double work);

/* Whether a dedicated server would sooner do so many multiply-adds than receive so many floats. */
bool rf_target_server_would_compute(const rf_target *target, double work, size_t floats);

#endif
