/* Reading received tensors in their senders' memory, where the transport allows it.
 *
 * A send then lasts until the tensor's last reader has run, and a variable's next write waits for
 * that. This cannot deadlock as long as each reader runs at its place in the plan's order, which is
 * before the write. Views have readers elsewhere, so they do not borrow. Joint nodes may be fused
 * into a later update, so they are sent copies of variables. */
#ifndef RF_RUNTIME_LOANS_H
#define RF_RUNTIME_LOANS_H

#include "runtime/executor.h"

/* By node id: whether it is a Recv that may borrow. In the program's pool; NULL without memory. */
const bool *rf_loans_allowed(rf_program *program);

/* Gives the steps their loans, once all channels are open. */
rf_status rf_loans_bind(rf_executor *executor);

#endif
