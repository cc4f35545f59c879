/* Gathers what the ranks have recorded (see base/trace.h) into one Chrome trace.
 *
 * Ranks: one worker, with tracing off. The others need only be serving. */
#ifndef RF_SUMMARY_TIMELINE_H
#define RF_SUMMARY_TIMELINE_H

#include <stdio.h>

#include "base/status.h"
#include "rankflow/cluster.h"

typedef struct rf_timeline rf_timeline;

/* Call it before the recording begins. This moment is the trace's time 0. */
rf_status rf_timeline_create(rf_cluster *cluster, rf_timeline **out);
void rf_timeline_destroy(rf_timeline *timeline);

/* Empties the ranks' records. The caller checks the stream for errors. */
rf_status rf_timeline_write(rf_timeline *timeline, FILE *stream);

#endif
