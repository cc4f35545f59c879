/* The part of an executor that drives its GPUs: copies, faults, and graphs that are replayed. */
#ifndef RF_RUNTIME_EXECUTOR_GPU_PROGRAM_H
#define RF_RUNTIME_EXECUTOR_GPU_PROGRAM_H

#include "runtime/executor/arenas.h"
#include "runtime/executor/bound_instruction.h"

typedef struct rf_gpu_program rf_gpu_program;

/* Gives each of the instructions that concerns a GPU its `gpu` and its scratch. They and the arenas
 * are borrowed. *out is NULL if there is none; otherwise destroy it, even after a failure. */
rf_status rf_gpu_program_create(rf_bound_instruction *instructions, size_t count,
                                const rf_arenas *arenas, rf_gpu_program **out);

/* Waits for the GPUs, unless the last run has ended. NULL is harmless. */
void rf_gpu_program_destroy(rf_gpu_program *program);

/* Forgets the faults of the last run. In a traced run, its work is timed. */
rf_status rf_gpu_program_begin(rf_gpu_program *program, rf_trace_lane lane);

/* A failed run moves no bytes, but its fences still bring the GPUs to rest. */
rf_status rf_gpu_program_start(rf_gpu_program *program, const rf_bound_instruction *copy,
                               bool has_failed);

/* Never waits: see *is_over. Gives the first fault of the kernels that the copy shows to be done.
 */
rf_status rf_gpu_program_await(rf_gpu_program *program, const rf_bound_instruction *copy,
                               bool *is_over);

/* Whether an await that was not over would be so now. */
bool rf_gpu_program_is_over(const rf_bound_instruction *copy);

/* If a graph starts at that instruction, queues it, and sets *count to the kernels in it. Otherwise
 * *count is 0. Kernels become a graph once they have run one by one, which does all that they need
 * of the host: it finds their variables initialised, and loads the libraries' code. */
rf_status rf_gpu_program_replay(rf_gpu_program *program, size_t instruction, size_t *count);

/* Notes that a run has reached its end with no failure, and adds its times to the trace. */
rf_status rf_gpu_program_succeed(rf_gpu_program *program);

#endif
