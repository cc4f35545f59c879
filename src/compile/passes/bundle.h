/* Small tensors that go from one task to another on a different host share a message. */
#ifndef RF_COMPILE_PASSES_BUNDLE_H
#define RF_COMPILE_PASSES_BUNDLE_H

#include "graph/graph.h"

/* (tensors) to their bytes, end to end. With the attribute `has_index`, a tensor has all of its
 * rows or none, and the bytes start with a uint32 for each: its offset, or 0 if it has no rows. */
extern const rf_op_def rf_op_pack;

/* (those bytes) to one of the tensors. */
extern const rf_op_def rf_op_unpack;

#endif
