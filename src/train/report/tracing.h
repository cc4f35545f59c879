/* A launch's timeline: every worker records the chosen steps, and the chief writes the file soon
 * after them. A file that cannot be written only gives a warning. */
#ifndef RF_TRAIN_REPORT_TRACING_H
#define RF_TRAIN_REPORT_TRACING_H

#include "summary/timeline.h"
#include "train/config/logging.h"
#include "train/job/worker.h"
#include "train/state/train_state.h"

/* Off when zeroed. */
typedef struct rf_tracing {
    const rf_worker *worker;
    const rf_train_state *state;
    rf_saver *saver; /* on the chief */
    const char *path;
    rf_step_range steps;
    rf_timeline *timeline; /* on the chief, until the file is written */
    int64_t awaited_claim; /* see rf_tracing_check_claims(); 0 until it is known */
} rf_tracing;

/* Borrows all but `logging`. Close it even after a failure. */
rf_status rf_tracing_open(const rf_worker *worker, const rf_train_state *state,
                          const rf_logging *logging, rf_saver *saver, rf_tracing *out);
void rf_tracing_close(rf_tracing *tracing);

static inline bool rf_tracing_covers(const rf_tracing *tracing, int64_t step)
{
    return step >= tracing->steps.first && step <= tracing->steps.last;
}

/* Whether the file is due before `step`. In sync mode, all workers have ended the range by then. */
static inline bool rf_tracing_is_due(const rf_tracing *tracing, int64_t step)
{
    return tracing->timeline && step - 1 > tracing->steps.last;
}

/* In async and ssp, once the file is due: finds whether all workers have ended the range too. */
rf_status rf_tracing_check_claims(rf_tracing *tracing, bool *have_ended);

/* Writes the file, if this worker has yet to. */
rf_status rf_tracing_finish(rf_tracing *tracing, bool says_so);

#endif
