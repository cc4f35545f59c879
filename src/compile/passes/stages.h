/* A shape may depend on data in more ways than a plan allows for. The run then goes in stages: it
 * first computes one tensor, and feeds that to a plan for its shape. See rf_plan's `awaited`. */
#ifndef RF_COMPILE_PASSES_STAGES_H
#define RF_COMPILE_PASSES_STAGES_H

#include "compile/passes.h"
#include "compile/passes/needs.h"

/* For each node that pruning has copied, in order. What follows a write cannot be computed ahead.
 */
void rf_stage_note_writes(const rf_needs *n, const rf_node *node);

/* What to compute beforehand, for a node whose copy failed with `status`. It has no node if that
 * would not help. */
rf_edge rf_stage_find_awaited(const rf_rewrite *rw, const rf_needs *n, const rf_node *old,
                              rf_status status);

#endif
