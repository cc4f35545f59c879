#include "runtime/executor/call.h"

#include <string.h>

#include "base/clock.h"
#include "ops/flow/flow.h"
#include "ops/flow/lists.h"

typedef struct {
    rf_call base;
    const rf_call_terms *terms;
    size_t count;
    rf_subprogram programs[]; /* by function */
} bound_call;

static rf_status run_case(const rf_kernel_args *args)
{
    const bound_call *call = (const bound_call *)args->call;
    const rf_subprogram *branch = &call->programs[rf_case_choose(args->in, call->count)];
    rf_subprogram_point_at(branch, NULL, 0, args->in + 1);
    RF_TRY(rf_subprogram_run(branch, args->threads));
    rf_subprogram_give_results(branch, args->out);
    return RF_OK;
}

/* *stop_at is RF_NEVER until the loop has seen a request to stop. */
static rf_status check_time(const bound_call *call, double *stop_at)
{
    bool is_asked = call->terms->stop_requested && atomic_load(call->terms->stop_requested);
    if (call->terms->deadline == RF_NEVER && !is_asked)
        return RF_OK;
    double now = rf_now();
    if (*stop_at == RF_NEVER && is_asked)
        *stop_at = now + RF_STOP_GRACE_SECONDS;
    if (now > call->terms->deadline)
        return rf_error(RF_ERR_TIMEOUT, "the loop had not ended");
    if (now > *stop_at)
        return rf_error(RF_ERR_ABORTED, "the loop went on for %d s after a request to stop",
                        RF_STOP_GRACE_SECONDS);
    return RF_OK;
}

/* The carried values live in the node's outputs throughout. */
static rf_status run_while(const rf_kernel_args *args)
{
    const bound_call *call = (const bound_call *)args->call;
    const rf_subprogram *condition = &call->programs[RF_WHILE_CONDITION];
    const rf_subprogram *body = &call->programs[RF_WHILE_BODY];
    for (size_t i = 0; i < args->n_out; i++) {
        if (rf_list_is_blank(args->in[i].shape))
            memset(args->out[i].data, 0, rf_tensor_bytes(&args->out[i]));
        else
            memcpy(args->out[i].data, args->in[i].data, rf_tensor_bytes(&args->out[i]));
    }
    rf_subprogram_point_at(condition, args->out, args->n_out, args->in);
    rf_subprogram_point_at(body, args->out, args->n_out, args->in);
    double stop_at = RF_NEVER;
    for (uint64_t iteration = 0;; iteration++) {
        rf_status status = rf_subprogram_run(condition, args->threads);
        if (status == RF_OK && !rf_tensor_int(condition->results, 0))
            return RF_OK;
        if (status == RF_OK)
            status = check_time(call, &stop_at);
        if (status == RF_OK)
            status = rf_subprogram_run(body, args->threads);
        if (status != RF_OK)
            return rf_error_wrap(status, "iteration %llu", (unsigned long long)iteration);
        rf_subprogram_give_results(body, args->out);
    }
}

static rf_status create_inner_calls(const rf_subprogram *p)
{
    for (size_t i = 0; i < p->program.instructions.count; i++) {
        rf_bound_instruction *bound = &p->instructions[i];
        if (rf_node_is(bound->instruction.node, RF_OP_CALLS))
            RF_TRY(rf_call_create(bound->instruction.node, p->terms, &bound->args.call));
    }
    return RF_OK;
}

rf_status rf_call_create(const rf_node *node, const rf_call_terms *terms, rf_call **out)
{
    rf_function_list functions = rf_node_functions(node);
    bool is_loop = node->def == &rf_op_while;
    bound_call *call = rf_alloc(1, sizeof *call + functions.count * sizeof *call->programs);
    if (!call)
        return RF_ERR_MEMORY;
    call->base.run = is_loop ? run_while : run_case;
    call->terms = terms;
    call->count = functions.count;
    rf_status status = RF_OK;
    for (size_t i = 0; i < functions.count && status == RF_OK; i++)
        status = rf_subprogram_create(functions.at[i], is_loop && i == RF_WHILE_BODY, terms,
                                      &call->programs[i]);
    for (size_t i = 0; i < functions.count && status == RF_OK; i++)
        status = create_inner_calls(&call->programs[i]);
    if (status == RF_OK)
        *out = &call->base;
    else
        rf_call_destroy(&call->base);
    return status;
}

void rf_call_destroy(rf_call *base)
{
    bound_call *call = (bound_call *)base;
    for (size_t i = 0; call && i < call->count; i++) {
        rf_subprogram *p = &call->programs[i];
        for (size_t j = 0; p->instructions && j < p->program.instructions.count; j++)
            rf_call_destroy(p->instructions[j].args.call);
        rf_subprogram_release(p);
    }
    free(call);
}
