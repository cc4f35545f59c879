/* A server's side of compile/passes/weight_prefetch.h.
 *
 * A prefetch buffer is current if the partition's last run succeeded, and the shard has had just
 * the writes that this run made and sent on. Any other write, from any plan or worker, has it sent
 * again. */
#ifndef RF_RUNTIME_EXECUTOR_WEIGHT_PREFETCH_H
#define RF_RUNTIME_EXECUTOR_WEIGHT_PREFETCH_H

#include "runtime/executor/executor.h"

/* Lists the Sends that fill prefetch buffers, once the executor's instructions are bound. */
rf_status rf_weight_prefetch_bind(rf_executor *executor);

/* As a run begins, or at its gate if it has one: has them send a whole shard, or its first element.
 */
void rf_weight_prefetch_check(rf_executor *executor, bool last_run_succeeded);

#endif
