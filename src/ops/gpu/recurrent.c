/* LSTMs and GRUs: a kernel for each step, and the device's matrix product between two steps. */
#include "kernels/gpu/sequence/recurrent.h"
#include "graph/gpu_op.h"
#include "ops/nn/sequence/recurrent.h"

static size_t hidden_bytes(const rf_recurrence *r)
{
    return r->batch * r->units * rf_dtype_size((rf_dtype)r->dtype);
}

static void prepare(rf_gpu_call *call)
{
    const rf_recurrence r = rf_recurrence_of(call->args);
    size_t gates = RF_CELL_GATES(r.cell) * r.units;
    call->scratch_bytes = (3 + RF_CELL_GATES(r.cell)) * rf_gpu_align(hidden_bytes(&r));
    const rf_gpu_product product = {
        .batch = 1,
        .m = r.batch,
        .n = r.is_gradient ? r.units : gates,
        .k = r.is_gradient ? gates : r.units,
        .transpose_b = r.is_gradient,
    };
    if (r.batch)
        call->routine_spec =
            (rf_gpu_routine_spec){ RF_ROUTINE_PRODUCT, (rf_dtype)r.dtype, .product = product };
}

static rf_status launch(const rf_gpu_call *call)
{
    const rf_recurrence r = rf_recurrence_of(call->args);
    if (!r.batch)
        return RF_OK;
    char *memory = call->args->scratch;
    size_t part = rf_gpu_align(hidden_bytes(&r));
    const rf_cell_state state = { memory,
                                  memory + part,
                                  memory + 2 * part,
                                  memory + 3 * part,
                                  r.units,
                                  RF_CELL_GATES(r.cell) * r.units };
    const rf_gpu_operands operands = {
        .a = r.is_gradient ? state.gates : state.hidden,
        .b = r.kernel,
        .result = r.is_gradient ? state.through_gates : state.gates,
    };
    RF_TRY(rf_gpu_clear(call, memory, call->scratch_bytes));
    if (r.is_gradient)
        RF_TRY(rf_gpu_copy(call, state.hidden, r.d_last, hidden_bytes(&r)));
    for (size_t step = 0; step < r.length; step++) {
        if (step)
            RF_TRY(rf_gpu_run_routine(call, operands));
        RF_TRY(rf_gpu_launch_over(call, &rf_gpu_cell, r.batch * r.units,
                                  &(rf_gpu_cell_params){ r, state, step }));
    }
    return r.is_gradient ? RF_OK : rf_gpu_copy(call, r.last, state.hidden, hidden_bytes(&r));
}

static const rf_gpu_op recurrent_ops[] = {
    { "RfLSTM", .prepare = prepare, .launch = launch },
    { "RfLSTMGrad", .prepare = prepare, .launch = launch },
    { "RfGRU", .prepare = prepare, .launch = launch },
    { "RfGRUGrad", .prepare = prepare, .launch = launch },
};
RF_REGISTER_GPU_OPS(recurrent_ops)
