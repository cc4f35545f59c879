/* What the rest of the library may know of a cluster. */
#ifndef RF_RUNTIME_RANK_CLUSTER_H
#define RF_RUNTIME_RANK_CLUSTER_H

#include "compile/target.h"
#include "rankflow/cluster.h"
#include "runtime/rank/gpus.h"

/* For those who open a network without the rest. It has the defaults filled in, and the strings of
 * `options`. */
rf_network_config rf_cluster_network_config(const rf_cluster_options *options);

/* A cluster of this process only, which leaves MPI alone even under mpirun. */
rf_status rf_cluster_open_alone(const rf_cluster_options *options, rf_cluster **out);

/* What a session with default options compiles for. NULL stands for one worker by itself. */
rf_target rf_cluster_target(const rf_cluster *cluster);

/* ---- `cluster` is not NULL. ---- */

const char *rf_cluster_host(const rf_cluster *cluster, int rank);
int rf_cluster_pid(const rf_cluster *cluster, int rank);
int rf_cluster_threads(const rf_cluster *cluster, int rank);

/* NULL if the rank has no GPU. */
const rf_card_facts *rf_cluster_card(const rf_cluster *cluster, int rank);

/* On a worker: one of RF_DEVICE_NAMES. */
const char *rf_cluster_device(const rf_cluster *cluster);

/* As in "4 x NVIDIA H100, linked directly". Only for a job on GPUs. */
rf_short_text rf_cluster_describe_gpus(const rf_cluster *cluster);

/* For a worker that waits for others outside any rendezvous: the first that has closed the cluster,
 * or -1. */
int rf_cluster_first_to_leave(const rf_cluster *cluster);

/* "mpi", or "none" for a job of one rank. */
const char *rf_cluster_transport(const rf_cluster *cluster);

#endif
