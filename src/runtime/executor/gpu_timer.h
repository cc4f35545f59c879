/* Times what one program queues on one GPU in a traced run, with an event on each side of it. */
#ifndef RF_RUNTIME_EXECUTOR_GPU_TIMER_H
#define RF_RUNTIME_EXECUTOR_GPU_TIMER_H

#include "base/trace.h"
#include "runtime/executor/cards.h"

typedef struct rf_gpu_span {
    const rf_node *node;
    rf_gpu_stream stream;
    rf_gpu_event *begin, *end;
} rf_gpu_span;

/* Off when zeroed. */
typedef struct rf_gpu_timer {
    rf_card *card; /* NULL while it is off */
    rf_trace_lane lane;
    RF_VECTOR(rf_gpu_span) spans;
} rf_gpu_timer;

rf_status rf_gpu_timer_start(rf_gpu_timer *timer, rf_card *card, rf_trace_lane lane);

/* Around each piece of work, with the card's lock held. They do nothing while it is off. The second
 * takes how queueing went, and returns that if it is a failure. */
rf_status rf_gpu_timer_before(rf_gpu_timer *timer, const rf_node *node, rf_gpu_stream stream);
rf_status rf_gpu_timer_after(rf_gpu_timer *timer, rf_status status);

/* Adds the spans to the trace, waiting for any that are not over, and turns it off. */
rf_status rf_gpu_timer_report(rf_gpu_timer *timer);

/* Turns it off, and forgets the spans. */
void rf_gpu_timer_release(rf_gpu_timer *timer);

#endif
