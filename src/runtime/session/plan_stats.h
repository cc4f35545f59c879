/* Facts about a job, for reports. */
#ifndef RF_RUNTIME_SESSION_PLAN_STATS_H
#define RF_RUNTIME_SESSION_PLAN_STATS_H

#include "compile/plan.h"
#include "runtime/session/shards.h"

/* ---- Of a running job. `cluster` is not NULL. ---- */

const char *rf_cluster_host(const rf_cluster *cluster, int rank);
int rf_cluster_pid(const rf_cluster *cluster, int rank);
int rf_cluster_threads(const rf_cluster *cluster, int rank);

/* "mpi", or "none" for a job of one rank. */
const char *rf_cluster_transport(const rf_cluster *cluster);

/* ---- Of a job that is only imagined. `servers` is 0 when they are colocated. ---- */

/* Like rf_session_shards(). */
rf_status rf_survey_shards(rf_graph *g, int workers, int servers, const rf_value *variables,
                           size_t count, rf_pool *pool, rf_placement **out);

/* Worker 0's plan for a step. Only the feeds' dtypes and shapes are read. */
rf_status rf_survey_plan(rf_graph *g, int workers, int servers, const rf_feed *feeds,
                         size_t n_feeds, const rf_value *fetches, size_t n_fetches, rf_plan *plan);
rf_status rf_survey_plan_for(rf_graph *g, const rf_target *target, const rf_feed *feeds,
                             size_t n_feeds, const rf_value *fetches, size_t n_fetches,
                             rf_plan *plan);

typedef struct rf_rank_survey {
    size_t variable_bytes; /* all of the graph's variables, whether or not the step uses them */
    size_t arena_bytes;
    size_t bytes_sent, bytes_received; /* per step, to and from other ranks */
    bool bytes_vary;                   /* with the ids, so that those two are upper bounds */
} rf_rank_survey;

/* Fills ranks[0..workers + servers) for a job in which every worker runs this step. */
rf_status rf_survey_step(rf_graph *g, int workers, int servers, const rf_feed *feeds,
                         size_t n_feeds, const rf_value *fetches, size_t n_fetches,
                         rf_rank_survey *ranks);

#endif
