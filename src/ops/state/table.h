/* The ops of opaque tables: those with keys, and those in bfloat16. See table/step.h. */
#ifndef RF_OPS_STATE_TABLE_H
#define RF_OPS_STATE_TABLE_H

#include "graph/table.h"

/* (table, ids); attrs: training */
extern const rf_op_def rf_op_lookup;

/* (rows, ids); attrs: shape. It stands for a lookup's gradient, whose rows an optimizer takes. */
extern const rf_op_def rf_op_lookup_gradient;

/* (table, keys), before each update of a table with `admit_after`. Each key is one sighting. */
extern const rf_op_def rf_op_count_sightings;

/* (table, the value of a fixed one) */
extern const rf_op_def rf_op_initialize_table;

#endif
