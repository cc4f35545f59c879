/* Playing a script on all ranks, which wait for transfers as they do in training. */
#ifndef RF_TOOLS_NETBENCH_REPLAY_H
#define RF_TOOLS_NETBENCH_REPLAY_H

#include "tools/netbench/carrier.h"
#include "tools/netbench/step_traffic.h"
#include "tools/netbench/timing.h"

/* In one step, between a rank and the others, as its channels counted them. */
typedef struct rf_rank_bytes {
    size_t sent, received;
} rf_rank_bytes;

typedef struct rf_traffic_result {
    rf_latency step;    /* of worker 0 */
    double steps_per_s; /* of the slowest worker */
    size_t bytes_per_step;
} rf_traffic_result;

/* Collective. Gives all ranks the script of rank 0. */
rf_status rf_traffic_share(const rf_carrier *carrier, rf_script *script);

/* Collective, and not for bare MPI. Fills ranks[0..size). Payloads are checked in one step before
 * the timed ones, and in one after. */
rf_status rf_traffic_measure(const rf_carrier *carrier, const rf_script *script, rf_effort effort,
                             rf_traffic_result *out, rf_rank_bytes *ranks);

#endif
