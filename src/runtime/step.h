/* An instruction that is bound to memory, and the ways of running its kernel. */
#ifndef RF_RUNTIME_STEP_H
#define RF_RUNTIME_STEP_H

#include "compile/program.h"
#include "runtime/store.h"
#include "transport/transport.h"

typedef struct rf_meeting rf_meeting;

typedef struct rf_step {
    rf_instruction instruction;
    rf_kernel_args args;
    rf_stored_shard **shards; /* by input; NULL if no input is a variable */
    bool writes;

    rf_kernel_args fused_args; /* of instruction.fused, which makes input `fused_input` */
    size_t fused_input;

    rf_meeting *meeting; /* where all workers must reach this step together */
    rf_channel *channel; /* of a START or an AWAIT */
} rf_step;

/* The scratch memory that the step needs when it has `threads` threads. */
size_t rf_step_scratch_bytes(const rf_step *step, int threads);

/* Refuses a step that would read a variable before anything has set it. */
rf_status rf_step_check_initialized(const rf_step *step);

/* The inputs that the step contributes to a JOINT kernel. */
const rf_tensor *rf_step_contribution(const rf_step *step);

/* `workers` holds each worker's contribution, and may be NULL if there is only this one. */
rf_status rf_step_run(const rf_step *step, rf_store *store, const rf_tensor *const *workers,
                      int threads);

/* Makes output 0 of a step that writes: a copy of the variable. */
void rf_step_copy_variable(const rf_step *step);

/* Refuses a NaN or an infinity in what the step has made or written. */
rf_status rf_step_check_finite(const rf_step *step);

#endif
