/* The ranks of a job and their roles.
 *
 * The first ranks are the workers, /job:worker/task:0 and up. The rest are the parameter servers,
 * /job:ps/task:0 and up. With no server ranks the servers are colocated: /job:ps/task:N is on
 * worker N. Every rank runs the parts of graphs that workers place on it, from open to close. */
#ifndef RANKFLOW_CLUSTER_H
#define RANKFLOW_CLUSTER_H

#include "rankflow/status.h"

typedef struct rf_cluster rf_cluster;

typedef struct rf_cluster_options {
    size_t struct_size;
    int workers;           /* give one of these two, and the other ranks take the other role; */
    int servers;           /* with neither, all ranks are workers */
    int threads;           /* compute threads per rank; by default, the rank's share of its cores */
    double timeout;        /* seconds for which a rank may be silent; 60 by default */
    const char *transport; /* "auto" (the default), "mpi", "shm" or "verbs" */
    const void *mpi_comm;  /* points to the MPI_Comm to use in place of MPI_COMM_WORLD */

    /* For verbs. Whatever is left at zero is chosen for each rank. */
    const char *ib_dev; /* such as "mlx5_0" */
    int ib_port;
    bool has_gid_index; /* since 0 is an index too */
    int gid_index;
    int sl;     /* the service level, up to 15 */
    int tclass; /* the traffic class, up to 255 */
    int mtu;    /* the most to use: 256, 512, 1024, 2048 or 4096 bytes */

    /* "cpu" (the default), or the kind of the workers' GPUs: "cuda", or "sim" for tests. */
    const char *device;

    /* What server ranks hold of the variables that ask for "/job:ps" and no task: "all" (the
     * default), or only the embedding "tables". With "tables" the workers share the rest, as
     * colocated servers whose task numbers follow those of the server ranks. */
    const char *ps_holds;

    /* For verbs on InfiniBand: the partition key. By default, one with full membership. */
    int pkey;
} rf_cluster_options;

/* Joins the job. A program started without mpirun or srun is a job of one rank.
 *
 * If the caller has initialised MPI, we neither initialise nor finalise it, and talk on a duplicate
 * of the communicator. Our service thread then needs MPI_THREAD_MULTIPLE; at a lower level there is
 * no such thread, and a rank serves others only while it is inside one of our calls.
 *
 * Ranks:  all.
 * Errors: RF_ERR_ARGUMENT if the roles do not fit the number of ranks;
 *         RF_ERR_UNSUPPORTED for a transport that this build lacks, or a device that a worker does.
 */
RF_API RF_MUST_CHECK rf_status rf_cluster_open(const rf_cluster_options *options, rf_cluster **out);

/* Serves until every worker has called this too, then leaves the job and frees the cluster, even on
 * failure. It is all that a server has to call. NULL is harmless.
 *
 * Ranks:  all.
 * Errors: RF_ERR_NETWORK if a rank fell silent. Exit with a failure then, so that the job ends. */
RF_API RF_MUST_CHECK rf_status rf_cluster_close(rf_cluster *cluster);

/* Ends the whole job with `exit_status`. However many ranks call this, one line reaches stderr. */
RF_API __attribute__((noreturn)) void rf_cluster_abort(rf_cluster *cluster, int exit_status,
                                                       const char *message);

/* For NULL, these describe one worker by itself. */
RF_API int rf_cluster_rank(const rf_cluster *cluster);
RF_API int rf_cluster_workers(const rf_cluster *cluster);
RF_API int rf_cluster_servers(const rf_cluster *cluster); /* 0 when they are colocated */
RF_API bool rf_cluster_is_worker(const rf_cluster *cluster);

/* Raises a flag that soon shows on every rank, so that the job can agree to stop early. By itself
 * it stops only a graph's loop that goes on for 5 s more. Safe in a signal handler. */
RF_API void rf_cluster_request_stop(rf_cluster *cluster);
RF_API bool rf_cluster_stop_requested(const rf_cluster *cluster);

#endif
