/* The two halves of rf_embedding_bag(), for callers that want the rows in between. */
#ifndef RF_OPS_EMBEDDING_H
#define RF_OPS_EMBEDDING_H

#include "rankflow/embedding.h"

/* Bags of ids without their padding. */
typedef struct rf_bags {
    rf_value ids;    /* a vector, whose length is known only in the run */
    rf_value owners; /* the bag of each */
    rf_value sizes;  /* int64 [batch] */
} rf_bags;

rf_bags rf_bags_of(rf_graph *g, rf_value ids, int64_t padding);

/* `rows` has one for each of bags.ids. */
rf_value rf_bags_combine(rf_graph *g, rf_bags bags, rf_value rows, rf_combiner combiner);

#endif
