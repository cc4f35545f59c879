/* Finds out which hosts answer. Each gets an mpirun of its own, which reaches it just as the job's
 * does, and starts a shell on each of its slots. */
#ifndef RF_LAUNCH_HOSTS_PROBE_H
#define RF_LAUNCH_HOSTS_PROBE_H

#include "launch/hosts/hostfile.h"
#include "launch/mpirun.h"

typedef struct rf_prober {
    const rf_mpirun_job *job;
    double patience;       /* seconds for a host to answer */
    bool (*pause)(void *); /* waits briefly, or until a child ends; false to give up */
    void *context;
} rf_prober;

/* Sets each host's `is_lost`, and the `slots` and `own_name` of those that answer. With
 * `doubts_the_lost`, a host that was lost before has only a moment.
 *
 * Errors: RF_ERR_ABORTED if `pause` gave up. */
rf_status rf_probe_hosts(const rf_prober *prober, rf_host *hosts, size_t count,
                         bool doubts_the_lost);

#endif
