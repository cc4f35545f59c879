/* The two halves of rf_embedding_bag(), for callers that want the rows in between. */
#ifndef RF_OPS_NN_EMBEDDING_H
#define RF_OPS_NN_EMBEDDING_H

#include "rankflow/embedding.h"

/* rf_embedding_lookup(), with zeros for each id that is `padding`. */
rf_value rf_embedding_padded(rf_graph *g, rf_value table, rf_value ids, int64_t padding);

/* Combines those rows along axis 1. */
rf_value rf_embedding_combine(rf_graph *g, rf_value rows, rf_value ids, rf_combiner combiner,
                              int64_t padding);

/* Which of the ids are not `padding`. */
rf_value rf_ids_are_real(rf_graph *g, rf_value ids, int64_t padding);

#endif
