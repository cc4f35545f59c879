/* Reaches other ranks' clocks and trace records, through a small graph of its own. */
#ifndef RF_SUMMARY_REMOTE_TRACE_H
#define RF_SUMMARY_REMOTE_TRACE_H

#include "base/memory.h"
#include "rankflow/session.h"

/* Closed when zeroed. */
typedef struct rf_remote_trace {
    rf_graph *graph;
    rf_session *session;
    struct rf_remote_trace_nodes *nodes; /* by rank */
} rf_remote_trace;

/* Close it even after a failure. */
rf_status rf_remote_trace_open(rf_cluster *cluster, rf_remote_trace *probe);
void rf_remote_trace_close(rf_remote_trace *probe);

/* When our clock showed `at`, the other rank's showed `ahead` more, give or take `error`. */
typedef struct rf_clock_reading {
    double at, ahead, error;
} rf_clock_reading;

rf_status rf_remote_trace_clock(rf_remote_trace *probe, int rank, rf_clock_reading *out);

typedef RF_VECTOR(char) rf_trace_record;

/* Moves the rank's record to the end of `record`. *lost counts events that it had no room for. */
rf_status rf_remote_trace_record(rf_remote_trace *probe, int rank, rf_trace_record *record,
                                 int64_t *lost);

#endif
