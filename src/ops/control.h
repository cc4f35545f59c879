/* What an imported tf.cond needs besides RfCase, and tf.Assert. */
#ifndef RF_OPS_CONTROL_H
#define RF_OPS_CONTROL_H

#include "graph/graph.h"

/* Passes input 0 on if input 1 equals the attribute RF_GATE_WHEN_ATTR. Otherwise it fails. It
 * stands where a tensor enters a branch, so a run meets one only if it fetches what is in there. */
extern const rf_op_def rf_op_gate;
#define RF_GATE_WHEN_ATTR "when"

/* A copy of a variable that may not be set yet, for a branch that runs only if it is. */
extern const rf_op_def rf_op_peek;

/* Gives the state for a random node in a branch: see RF_OP_RANDOM. It stands outside, where a plan
 * can supply that. It reserves samples for as many elements as input 0 has, but a run in which
 * input 1 is false uses up none. */
extern const rf_op_def rf_op_random_state;

/* Fails, with its attribute "message", unless its input is true. */
extern const rf_op_def rf_op_assert;

#endif
