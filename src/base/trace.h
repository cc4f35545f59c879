/* This process's record of what it did and when, for a timeline. Any thread may call these. */
#ifndef RF_BASE_TRACE_H
#define RF_BASE_TRACE_H

#include "base/status.h"

/* Which of a worker's threads started a run. Servers are told with the run, and record it too. */
typedef enum rf_trace_thread {
    RF_UNTRACED,
    RF_TRACE_MAIN, /* the one that turned tracing on */
    RF_TRACE_BACKGROUND,
} rf_trace_thread;

/* The events of one lane never overlap, except that one may contain others. */
typedef struct rf_trace_lane {
    rf_trace_thread thread;
    int client; /* the worker that is being served; -1 for the rank's own work */
} rf_trace_lane;

typedef enum rf_trace_kind {
    RF_TRACE_PHASE,
    RF_TRACE_OP,
    RF_TRACE_WAIT,
    RF_TRACE_SEND,
    RF_TRACE_RECV,
} rf_trace_kind;

/* In a record, its name and its op's name follow it, each with a NUL. */
typedef struct rf_trace_event {
    double begin, end; /* by rf_now() */
    rf_trace_lane lane;
    rf_trace_kind kind;
    int peer, tag; /* of a transfer */
    int64_t bytes;
    int stream; /* unless 0, it ran on a GPU: 1 + the GPU * RF_STREAMS + the stream */
} rf_trace_event;

/* Whether runs that this process starts from now on are recorded. */
void rf_trace_switch(bool on);

/* The lane for the calling thread's own work. */
rf_trace_lane rf_trace_own_lane(void);

/* Once the record has reached its limit, events are only counted. */
void rf_trace_add(rf_trace_event event, const char *name, const char *op);

/* Adds an event from `begin` until now to the calling thread's lane, if tracing is on. */
void rf_trace_add_own(rf_trace_kind kind, const char *name, double begin);

/* Moves the record's oldest bytes out, and returns how many. *lost counts events not recorded. */
size_t rf_trace_take(void *out, size_t capacity, int64_t *lost);

#endif
