/* Runs that follow each other, and whose input is known one run ahead. While a GPU computes one,
 * the host loads the next one's input and uploads it. */
#ifndef RF_RUNTIME_SESSION_PIPELINE_H
#define RF_RUNTIME_SESSION_PIPELINE_H

#include "rankflow/session.h"

typedef struct rf_pipeline {
    size_t n_inputs; /* the first so many feeds are the input */
    bool is_loaded;  /* they hold what `load_next` gave in the previous run of this kind */

    /* Gives the next run's feeds, or NULL. It may overwrite this run's, and must not use the
     * session. It is called only if the host has to wait for a GPU, and may be NULL. */
    const rf_feed *(*load_next)(void *context);
    void *context;
} rf_pipeline;

/* As rf_session_run(), with the same results. Other runs may come in between. `pipeline` may be
 * NULL. */
rf_status rf_session_run_pipelined(rf_session *session, const rf_pipeline *pipeline,
                                   const rf_feed *feeds, size_t n_feeds, const rf_value *fetches,
                                   size_t n_fetches, rf_tensor *results);

/* After rf_session_prepare(): gives that plan the memory for loading its input ahead, which it
 * would otherwise take in its first such run. */
rf_status rf_session_prepare_pipeline(rf_session *session, size_t n_inputs);

#endif
