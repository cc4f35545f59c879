/* A plan in the hands of its client: installed on the other tasks, run, and released. */
#ifndef RF_RUNTIME_RANK_REMOTE_PLAN_H
#define RF_RUNTIME_RANK_REMOTE_PLAN_H

#include "compile/plan.h"
#include "runtime/rank/engine.h"

/* Returns once every task has accepted its partition. */
rf_status rf_dispatch_create(rf_engine *engine, const rf_plan *plan, int threads,
                             bool check_numerics, double deadline, rf_dispatch **out);

/* Never waits: the serving loop finishes a run that is still under way. NULL is harmless. */
void rf_dispatch_destroy(rf_dispatch *dispatch);

/* The client's own part, for its feeds and fetches. */
const rf_executor *rf_dispatch_executor(const rf_dispatch *dispatch);

rf_status rf_dispatch_run(rf_dispatch *dispatch, double deadline);

/* Whether a run was cut short, after which the dispatch can only be destroyed. */
bool rf_dispatch_is_stuck(const rf_dispatch *dispatch);

/* Releases every plan from the other tasks, as the engine closes. */
void rf_dispatch_retire_all(rf_engine *engine);

#endif
