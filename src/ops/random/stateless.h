#ifndef RF_OPS_RANDOM_STATELESS_H
#define RF_OPS_RANDOM_STATELESS_H

#include "rankflow/layers.h"

/* In [0, 1), with the values of tf.random.stateless_uniform. `shape` is an integer vector. */
rf_value rf_stateless_uniform(rf_graph *g, rf_dtype dtype, rf_value shape, rf_value seed);

#endif
