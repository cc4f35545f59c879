/* Which examples each step of a launch takes. A schedule is arithmetic alone, so any worker can
 * find any step without asking the others. */
#ifndef RF_DATA_SCHEDULE_H
#define RF_DATA_SCHEDULE_H

#include "base/status.h"

/* Everything before example `first` of the order of `epoch`, both counted from 0. */
typedef struct rf_position {
    int64_t epoch, first;
} rf_position;

/* Consecutive examples of one epoch's order. */
typedef struct rf_span {
    rf_position start;
    int64_t count;
} rf_span;

typedef struct rf_schedule {
    int64_t examples; /* per epoch */
    int64_t batch_size;
    int shares;        /* a batch is cut into this many, and each that is not empty is a step */
    rf_position start; /* of step 0, where the first batch begins */
} rf_schedule;

/* Share `index` of `shares`. Their lengths differ by at most one, and the longer ones come first.
 */
rf_span rf_span_share(rf_span span, int64_t index, int64_t shares);

/* Its start is also the position after `step` steps. */
rf_span rf_schedule_step(const rf_schedule *schedule, int64_t step);

/* The batch that `step` has a share of, counted from 0 as the steps are. */
int64_t rf_schedule_batch(const rf_schedule *schedule, int64_t step);

/* The steps until `epochs` epochs are complete; INT64_MAX if there are more than that. */
int64_t rf_schedule_steps_until(const rf_schedule *schedule, int64_t epochs);

/* The examples in the first `steps` steps. */
int64_t rf_schedule_examples(const rf_schedule *schedule, int64_t steps);

#endif
