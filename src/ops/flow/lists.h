/* Lists of tensors, as a loop reads and fills them. A list is an ordinary tensor, with a row for
 * each item. Rows that nothing has set are zeros.
 *
 * The shape of its items may be known only once one is set. Until then the list is blank: it has
 * its length, and as many further axes as there can be, all empty. */
#ifndef RF_OPS_FLOW_LISTS_H
#define RF_OPS_FLOW_LISTS_H

#include "graph/graph.h"

rf_shape rf_list_blank_shape(int64_t length);
bool rf_list_is_blank(rf_shape shape);

/* (length, item_shape), with the attribute dtype. It is blank if the shape has a -1. */
extern const rf_op_def rf_op_new_list;

/* (bounds...): a blank list of the least length among those inputs that the plan knows. */
extern const rf_op_def rf_op_new_stack;

extern const rf_op_def rf_op_list_tensor; /* (list): the same, but refuses a blank one */

/* Each takes one index, or a vector of them. */
extern const rf_op_def rf_op_get_rows; /* (list, indices) */
extern const rf_op_def rf_op_set_rows; /* (list, indices, rows): a list with those rows replaced */
extern const rf_op_def rf_op_add_rows; /* (list, indices, rows): a list with those added to */

#endif
