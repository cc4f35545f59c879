/* Notices that all workers wait for each other, at different joint nodes. No server can see that
 * alone, so each tells rank 0 which workers have waited there for longer than the timeout. */
#ifndef RF_RUNTIME_RANK_DEADLOCK_H
#define RF_RUNTIME_RANK_DEADLOCK_H

#include "runtime/rank/engine.h"

/* Both with the engine's `serving` held. */
void rf_deadlock_look(rf_engine *engine);

/* On rank 0. Returns whether all workers are now known to be stuck. */
bool rf_deadlock_note(rf_engine *engine, int stuck_worker);

#endif
