/* Variables: tensors that keep their value between runs.
 *
 * Within one run, the nodes that read or write a variable do so in the order they were built,
 * wherever they are placed. A fetch of the variable itself comes after them all. A node that writes
 * a variable runs where the variable lives. */
#ifndef RANKFLOW_VARIABLES_H
#define RANKFLOW_VARIABLES_H

#include "rankflow/ops.h"

/* How a variable starts. Make one with the functions below, and treat its members as private. */
typedef struct rf_initializer {
    int kind;
    double parameters[4];
    int64_t seed;
} rf_initializer;

/* `seed` is an op seed, or RF_NO_SEED. */
RF_API rf_initializer rf_init_constant(double value);
RF_API rf_initializer rf_init_uniform(double low, double high, int64_t seed);
RF_API rf_initializer rf_init_normal(double mean, double stddev, int64_t seed);
RF_API rf_initializer rf_init_truncated_normal(double mean, double stddev, int64_t seed);
RF_API rf_initializer rf_init_glorot_uniform(int64_t seed);
RF_API rf_initializer rf_init_glorot_normal(int64_t seed);

/* A random matrix, whose columns are the last axis. Its rows are orthogonal and `gain` long, or its
 * columns if they are no more. */
RF_API rf_initializer rf_init_orthogonal(double gain, int64_t seed);

/* A new variable with the dtype and fully known shape of `initial`. Its name is made unique within
 * the name scope. It joins the global variables and, if it is a float, the trainable ones. */
RF_API rf_value rf_variable(rf_graph *g, const char *name, rf_value initial);

typedef enum rf_reuse {
    RF_CREATE = 0,     /* the name must be new, unless an enclosing scope reuses */
    RF_REUSE = 1,      /* the name must exist */
    RF_AUTO_REUSE = 2, /* either */
} rf_reuse;

/* Prefixes the names that rf_get_variable() uses with "NAME/", and opens a name scope too. */
RF_API rf_graph *rf_scope_variables(rf_graph *g, const char *name, rf_reuse reuse);

/* Creates or finds a variable, as the variable scope says. Name scopes have no effect on its name.
 * A clash, a missing variable, or another dtype or shape fails the graph and names the variable. */
RF_API rf_value rf_get_variable(rf_graph *g, const char *name, rf_dtype dtype, rf_shape shape,
                                rf_initializer initializer);

/* Takes a variable out of the trainable ones, and returns it. */
RF_API rf_value rf_freeze(rf_graph *g, rf_value variable);

/* A node that gives the variables their initial values: those listed, or all global ones so far. */
RF_API rf_value rf_variables_initializer(rf_graph *g, const rf_value *variables, size_t count);
RF_API rf_value rf_global_variables_initializer(rf_graph *g);

/* Each yields the variable's new value. For a scalar, no other worker's write can come between, so
 * workers can share a counter. A large variable is written piece by piece. */
RF_API rf_value rf_assign(rf_graph *g, rf_value variable, rf_value value);
RF_API rf_value rf_assign_add(rf_graph *g, rf_value variable, rf_value delta);
RF_API rf_value rf_assign_sub(rf_graph *g, rf_value variable, rf_value delta);

#endif
