/* Where an imported path's examples meet: batch statistics, the loss's reduction, and whatever else
 * makes a result depend on which examples share a worker. */
#ifndef RF_TRAIN_MODEL_IMPORTED_COUPLING_H
#define RF_TRAIN_MODEL_IMPORTED_COUPLING_H

#include "train/model/imported/subgraph.h"

typedef enum rf_dependence {
    RF_ON_NOTHING,
    RF_ON_BATCH_SIZE,
    RF_ON_EXAMPLES,
} rf_dependence;

/* What a worker must do with a node's result to have that of the whole batch. */
typedef enum rf_combination {
    RF_COMBINATION_NONE,
    RF_COMBINATION_SUM,
    RF_COMBINATION_MEAN,
    RF_COMBINATION_COUNT, /* its last input is an integer that grows by `slope` an example */
    RF_COMBINATION_BATCH_NORM,
} rf_combination;

typedef struct rf_coupled_node {
    rf_dependence dependence;
    bool is_live;        /* a result or an update takes its value; an assertion does not count */
    bool is_per_example; /* it has an axis that grows with the batch */
    bool is_mixed;       /* it follows from several examples, or from their number */
    bool is_nonlinear;   /* in the sums and means over the batch that it follows from */
    bool has_positions;  /* it follows from a range over the batch, so it may index examples */
    int64_t run;         /* an example's consecutive places on the batch axis, or 0 if unknown */
    rf_combination combination;
    double slope;
} rf_coupled_node;

typedef struct rf_coupling {
    rf_coupled_node *of; /* by node, in the path's pool */
    /* Each is the first such node, or NULL. */
    const rf_node *obstacle;     /* it couples examples, and workers cannot combine it */
    const rf_node *single_value; /* a statistic that has one value from each example */
    bool has_statistics; /* a sum, a mean or a count goes back into the examples, or is stored */
} rf_coupling;

rf_status rf_coupling_find(rf_graph_path *path, const rf_sized_paths *sized, rf_coupling *out);

#endif
