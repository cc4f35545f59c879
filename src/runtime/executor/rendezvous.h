/* Where the workers' partitions on one server meet, at a joint node or a synchronous update. The
 * last to arrive does the work for all. Only the thread that is serving may call these. */
#ifndef RF_RUNTIME_EXECUTOR_RENDEZVOUS_H
#define RF_RUNTIME_EXECUTOR_RENDEZVOUS_H

#include "runtime/executor/bound_instruction.h"

typedef struct rf_guest {
    int waiting;        /* its partitions that wait at a meeting */
    double since;       /* when that became more than none */
    double stuck_until; /* on rank 0: see deadlock.h */
} rf_guest;

typedef struct rf_meetings {
    int workers;
    rf_map by_name;
    int first_to_leave; /* after which no meeting can take place; -1 while all are here */
    rf_guest *guests;   /* by worker */
    int n_waiting;      /* partitions, of all workers */
    double timeout, next_look;
    double deadlocked_at; /* visits that began earlier can never end well */
} rf_meetings;

/* One partition's visit. Zero it to begin with. */
typedef struct rf_visit {
    enum {
        RF_VISIT_NONE,
        RF_VISIT_WAITING,
        RF_VISIT_OVER
    } state;
    const rf_step *step;
    rf_failure *failure; /* the partition's: read on arrival, and set if the meeting fails */
    double began;
    bool cancelled; /* its run was given up, so it waits for nobody */
} rf_visit;

rf_status rf_meetings_init(rf_meetings *meetings, int workers, double timeout);
void rf_meetings_release(rf_meetings *meetings);

rf_status rf_meetings_find(rf_meetings *meetings, const char *name, rf_meeting **out);

/* Arrives at step->meeting, or asks again. Returns whether the visit is over. */
bool rf_meeting_visit(rf_meetings *meetings, rf_visit *visit, int worker, const rf_step *step,
                      rf_failure *failure, rf_store *store, int threads);

#endif
