/* A compiled function, bound to an arena of its own. It reads its arguments where its caller has
 * them. Running it allocates nothing. */
#ifndef RF_RUNTIME_EXECUTOR_SUBPROGRAM_H
#define RF_RUNTIME_EXECUTOR_SUBPROGRAM_H

#include <stdatomic.h>

#include "runtime/executor/bound_instruction.h"

/* What an executor asks of all the functions that it calls. */
typedef struct rf_call_terms {
    int threads; /* the most that they will be given */
    rf_precision precision;
    bool check_numerics;
    double deadline;                   /* of the run in progress */
    const atomic_bool *stop_requested; /* the cluster's flag, or NULL */
} rf_call_terms;

/* A tensor that lies within an argument. */
typedef struct rf_argument_use {
    rf_tensor *tensor;
    size_t argument, offset;
} rf_argument_use;

typedef struct rf_subprogram {
    const rf_call_terms *terms;
    rf_program program;
    char *arena, *scratch;
    rf_bound_instruction *instructions;
    RF_VECTOR(rf_argument_use) uses;
    rf_tensor *results;
    void *
        *staging; /* by result: room for one that lies in a value that another replaces; or NULL */
    size_t n_results;
} rf_subprogram;

/* With `carries`, result i is to replace argument i, so the function may change that in place.
 * *out starts as zeros, and is to be released even after a failure. */
rf_status rf_subprogram_create(const rf_graph *f, bool carries, const rf_call_terms *terms,
                               rf_subprogram *out);
void rf_subprogram_release(rf_subprogram *p);

/* Argument i is carried[i] if there is one, and otherwise others[i]. */
void rf_subprogram_point_at(const rf_subprogram *p, const rf_tensor *carried, size_t n_carried,
                            const rf_tensor *others);

rf_status rf_subprogram_run(const rf_subprogram *p, int threads);
void rf_subprogram_give_results(const rf_subprogram *p, const rf_tensor *out);

#endif
