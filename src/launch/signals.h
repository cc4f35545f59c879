/* SIGTERM, SIGINT, SIGUSR1 and, except under nohup, SIGHUP ask a job to save and stop. A second
 * Ctrl-C ends it at once. */
#ifndef RF_LAUNCH_SIGNALS_H
#define RF_LAUNCH_SIGNALS_H

#include <signal.h>

#include "rankflow/cluster.h"

#define STOP_AT_ONCE_MESSAGE "interrupted again; stopping at once, without saving"

sigset_t rf_stop_signals(void);

/* From now on, those signals no longer kill this process. */
void rf_stop_catch_signals(void);
bool rf_stop_is_caught(void);
bool rf_stop_was_requested(void);

/* Passes earlier and later requests on to `cluster`, or to nobody for NULL. */
void rf_stop_forward_to(rf_cluster *cluster);

#endif
