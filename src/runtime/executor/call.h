/* Runs a loop or a conditional, as the kernel of one instruction. */
#ifndef RF_RUNTIME_EXECUTOR_CALL_H
#define RF_RUNTIME_EXECUTOR_CALL_H

#include "runtime/executor/subprogram.h"

/* Allocates all that the node's runs will need. Both arguments must outlive it. */
rf_status rf_call_create(const rf_node *node, const rf_call_terms *terms, rf_call **out);
void rf_call_destroy(rf_call *call);

/* After a request to stop, a loop fails once it has gone on for so long. Shorter ones end as usual,
 * so that a job can finish its step and save. */
#define RF_STOP_GRACE_SECONDS 5

#endif
