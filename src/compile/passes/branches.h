/* A tf.cond is decided while its plan is compiled: pruning leaves out the branch that is not taken.
 * If its predicate is not known by then, it is computed first: see stages.h. */
#ifndef RF_COMPILE_PASSES_BRANCHES_H
#define RF_COMPILE_PASSES_BRANCHES_H

#include "compile/passes.h"
#include "compile/passes/needs.h"

/* Asked of each needed node in order, once those before it have been copied. */
bool rf_branch_is_untaken(const rf_rewrite *rw, const rf_needs *n, const rf_node *old);

/* Turns the copy of a gate or a merge into an Identity of the input that it passes on. */
rf_status rf_branch_pass_on(const rf_node *old, rf_node_spec *spec);

#endif
