/* The ops with which a plan takes tensors to and from a GPU. The executor runs them itself. Like a
 * Send or a Recv, each is started in its turn, and awaited by its first reader. A node's device is
 * the GPU that it concerns. */
#ifndef RF_COMPILE_COPY_OPS_H
#define RF_COMPILE_COPY_OPS_H

#include "compile/plan.h"
#include "graph/gpu_op.h"

/* Into the GPU. The compute stream awaits these, and the host goes on. */
extern const rf_op_def rf_op_upload; /* from pinned memory */
extern const rf_op_def rf_op_import; /* from the GPU that a reference names; attrs: dtype, shape */

/* Out of it. The host awaits these. It then knows that all work queued before them is finished, and
 * whether any of that has failed. A download with no input is a fence, which serves only for that.
 */
extern const rf_op_def rf_op_download;
extern const rf_op_def
    rf_op_export; /* gives a reference to a tensor that stays until the run ends */

/* Copies a constant or a variable into an arena, on the host or on a GPU. */
extern const rf_op_def rf_op_snapshot;

/* Uploads, or downloads, that may be under way before the host waits for them. */
#define RF_MOST_STAGED_BYTES ((size_t)256 << 20)

/* What an export yields, as bytes. */
typedef struct rf_gpu_reference {
    rf_gpu_handle allocation;
    int64_t rank;
    uint64_t offset;
} rf_gpu_reference;

static inline bool rf_node_enters_gpu(const rf_node *node)
{
    return node->def == &rf_op_upload || node->def == &rf_op_import;
}

static inline bool rf_node_leaves_gpu(const rf_node *node)
{
    return node->def == &rf_op_download || node->def == &rf_op_export;
}

/* Once devices are settled: the GPU that a tensor is on, and that on which a node needs an input.
 * Either may be RF_HOST. */
int rf_edge_gpu(rf_edge edge);
int rf_input_gpu(const rf_node *node, size_t input);

bool rf_graph_uses_gpus(const rf_graph *g);

#endif
