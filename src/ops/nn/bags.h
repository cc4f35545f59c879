/* Lists of any length, and bags of their rows.
 *
 * A batch of lists is two tensors. `items` is a vector that holds the lists, and may have room to
 * spare. `spans` is [batch, ..., 2]: where each list starts in that, and its length. So lists of
 * new lengths come in tensors of the same shapes, and some rows of `spans` are a smaller batch. */
#ifndef RF_OPS_NN_BAGS_H
#define RF_OPS_NN_BAGS_H

#include "rankflow/embedding.h"

#define RF_SPANS_SUFFIX \
    "_spans" /* after the name of the items' placeholder, for that of the spans */

typedef struct rf_lists {
    rf_value lengths; /* [batch, ...] */
    /* Vectors with an element for each item in use: its index in `items`, the index of its list,
     * and its position in that. Their length is known only in the run. */
    rf_value index, list, position;
} rf_lists;

/* No list has more than `longest` items, unless that is 0. */
rf_lists rf_lists_of(rf_graph *g, rf_value items, rf_value spans, int64_t longest);

/* The same from TensorFlow's ops, for exports. */
rf_lists rf_lists_unfused(rf_graph *g, rf_value spans);

/* Below, `rows` is [items in use, dim], and [...] is the shape of the lengths. */

/* Gives [..., dim]. `weights` is shaped like the items, or is RF_NONE. */
rf_value rf_lists_combine(rf_graph *g, rf_lists lists, rf_value rows, rf_value weights,
                          rf_combiner combiner);

/* Gives [..., width, dim], with zeros after each list. None may be longer than `width`. */
rf_value rf_lists_pad(rf_graph *g, rf_lists lists, rf_value rows, int64_t width);

/* Gives bool [..., width], which is false at those zeros. */
rf_value rf_lists_mask(rf_graph *g, rf_lists lists, int64_t width);

/* The rows, with zeros for the spare room of `items`. Any op can take that. */
rf_value rf_lists_fill_room(rf_graph *g, rf_lists lists, rf_value rows, rf_value items);

/* For bags of one size: rows [batch, n, dim] and weights [batch, n] give [batch, dim]. */
rf_value rf_bags_combine_weighted(rf_graph *g, rf_value rows, rf_value weights,
                                  rf_combiner combiner);

#endif
