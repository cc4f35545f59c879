/* Reading received tensors in their senders' memory, where the transport allows it.
 *
 * A send then lasts until the tensor's last reader has run, and a variable's next write waits for
 * that. This cannot deadlock as long as each reader runs at its place in the plan's order, which is
 * before the write. Views have readers elsewhere, so they do not borrow. Joint nodes may be fused
 * into a later update, so they are sent copies of variables.
 *
 * The shards of a variable are borrowed side by side: their join gets pages of its own, over which
 * the transport maps theirs. They stay borrowed until the join's last reader has run. */
#ifndef RF_RUNTIME_EXECUTOR_ZERO_COPY_H
#define RF_RUNTIME_EXECUTOR_ZERO_COPY_H

#include "runtime/executor/executor.h"

/* What a Recv may do: see rf_channel_spec. */
typedef struct rf_zero_copy_terms {
    bool borrows, overlays;
} rf_zero_copy_terms;

/* Gives the terms by node id, in the program's pool. Comes before any tensor is bound to memory. */
rf_status rf_zero_copy_prepare(rf_executor *executor, const rf_zero_copy_terms **out);
void rf_zero_copy_release(rf_program *program);

/* Gives the instructions their borrowed inputs, once all channels are open. */
rf_status rf_zero_copy_bind(rf_executor *executor);

#endif
