/* What both of TensorFlow's forms of a loop share. The variables that a loop writes are carried
 * like its other values, and are assigned when it ends. */
#ifndef RF_IMPORT_TENSORFLOW_CONTROL_LOOPS_H
#define RF_IMPORT_TENSORFLOW_CONTROL_LOOPS_H

#include "import/tensorflow/control/branches.h"
#include "import/tensorflow/pending_node.h"
#include "ops/flow/flow.h"

typedef struct rf_pending_loop {
    rf_region region;
    rf_branch_scope outer;
    RF_VECTOR(rf_carried) carried; /* the caller adds them, and frees this */
    rf_edge condition;
} rf_pending_loop;

/* A loop's nodes are added between these two. Call the second also after a failure, whose status it
 * then returns. *end is the node to wait for, to come after the loop. */
rf_status rf_pending_open_loop(rf_pending_node *p, const char *name, rf_pending_loop *loop);
rf_status rf_pending_close_loop(rf_pending_node *p, rf_pending_loop *loop, rf_status status,
                                rf_node **end);

#endif
