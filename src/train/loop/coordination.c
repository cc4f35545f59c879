#include "train/loop/coordination.h"

#include "ops/state/variable.h"
#include "optimizer/optimizer.h"
#include "train/model/metrics.h"

/* ---- RfDrawTicket ---- */

static rf_status infer_draw(const rf_infer_args *args)
{
    if (args->in[0].shape.rank != 1 || args->in[0].shape.dims[0] <= RF_PROGRESS_STEP_INDICES)
        return rf_error(RF_ERR_SHAPE, "board has shape %s, expected a vector with tickets",
                        rf_shape_text(args->in[0].shape).text);
    return rf_infer_like_input(args);
}

static rf_status draw(const rf_kernel_args *args)
{
    double *tickets = (double *)args->in[0].data + RF_PROGRESS_STEP_INDICES,
           worker = rf_tensor_at(&args->in[1], 0), last = 0;
    size_t count = rf_tensor_count(&args->in[0]) - RF_PROGRESS_STEP_INDICES;
    if (!(worker >= 0 && worker < (double)count))
        return rf_error(RF_ERR_ARGUMENT, "there is no worker %g", worker);
    for (size_t i = 0; i < count; i++)
        last = RF_MAX(last, tickets[i]);
    tickets[(size_t)worker] = last + 1;
    return RF_OK;
}

static const rf_op_def op_draw_ticket = {
    .name = "RfDrawTicket",
    .label = "draw_ticket",
    .inputs = { { "board", NULL, RF_ONLY(RF_FLOAT64), RF_INPUT_REF },
                { "worker", NULL, RF_ONLY(RF_FLOAT64), RF_INPUT_SCALAR } },
    .n_outputs = 1,
    .infer = infer_draw,
    .compute = draw,
};
RF_REGISTER_OP(op_draw_ticket)

/* ---- The nodes ---- */

static rf_value element(rf_graph *g, rf_value vector, int64_t index)
{
    return rf_slice(g, vector, RF_INTS(index), RF_INTS(1));
}

static rf_value scalar(rf_graph *g, rf_value vector, int64_t index)
{
    return rf_reshape(g, element(g, vector, index), RF_SCALAR);
}

/* It is whole on one server, and belongs to the launch, so it is neither initialised nor saved with
 * the others. */
static rf_value add_state(rf_graph *g, const char *name, rf_value initial)
{
    rf_value state = RF_NONE;
    RF_WITH (rf_scope_device(g, "/job:ps/task:0/cpu:0"))
        state = rf_variable(g, name, initial);
    rf_collection_remove(g, RF_GLOBAL_VARIABLES, state);
    rf_collection_remove(g, RF_TRAINABLE_VARIABLES, state);
    return state;
}

static rf_value zeros(rf_graph *g, int64_t count)
{
    return rf_zeros(g, RF_FLOAT64, RF_SHAPE(count));
}

static rf_value report_of(rf_graph *g, const rf_coordination *pace)
{
    return rf_concat(g, RF_LIST(pace->totals, element(g, pace->placeholder, RF_COORDINATION_VOTE)),
                     0);
}

void rf_coordination_begin(rf_coordination *pace, const rf_config *config, rf_optimizer *optimizer,
                           rf_value totals)
{
    if (!optimizer)
        return;
    rf_graph *g = optimizer->graph;
    pace->placeholder = rf_placeholder(g, "pace", RF_FLOAT64, RF_SHAPE(RF_COORDINATION_FED));
    optimizer->rank = pace->worker = scalar(g, pace->placeholder, RF_COORDINATION_WORKER);
    if (config->async) {
        rf_value first = rf_range(g, RF_FLOAT64, 0, config->workers, 1);
        pace->board = add_state(g, "board", rf_concat(g, RF_LIST(zeros(g, 1), first), 0));
        rf_value one = rf_ones(g, RF_FLOAT64, RF_SHAPE(1));
        pace->summon =
            rf_assign_add(g, pace->board, rf_concat(g, RF_LIST(one, zeros(g, config->workers)), 0));
        pace->reset = rf_variables_initializer(g, RF_LIST(pace->board));
        return;
    }
    pace->totals =
        config->backup_workers
            ? rf_multiply(g, totals, scalar(g, pace->placeholder, RF_COORDINATION_COUNTS))
            : totals;
    rf_optimizer_set_sync(optimizer, scalar(g, pace->totals, RF_TOTAL_EXAMPLES));
    if (!config->backup_workers) {
        pace->news = rf_replica_sum(g, report_of(g, pace));
        return;
    }
    optimizer->roll = (rf_quorum_call){ add_state(g, "roll", zeros(g, 2)),
                                        scalar(g, pace->placeholder, RF_COORDINATION_STEP),
                                        rf_coordination_quorum(config) };
    pace->board = add_state(g, "board", zeros(g, rf_shape_count(rf_value_shape(totals)) + 2));
    pace->reset = rf_variables_initializer(g, RF_LIST(pace->board, optimizer->roll.state));
}

static rf_value post_report(rf_graph *g, const rf_coordination *pace, rf_node *roll_call,
                            rf_value report)
{
    g->scope.roll_call = roll_call;
    return rf_graph_add(g, &rf_op_assign_add, NULL, RF_LIST(pace->board, rf_replica_sum(g, report)),
                        RF_ATTRS(RF_ATTR_BOOL(RF_ONCE_ATTR, true)));
}

void rf_coordination_end(rf_coordination *pace, const rf_config *config, rf_optimizer *optimizer,
                         rf_value update)
{
    rf_graph *g = optimizer ? rf_graph_building(optimizer->graph) : NULL;
    if (!g || !rf_value_is_valid(pace->board))
        return;
    rf_value report =
        config->async
            ? RF_NONE
            : rf_concat(g, RF_LIST(report_of(g, pace), rf_ones(g, RF_FLOAT64, RF_SHAPE(1))), 0);
    RF_WITH (rf_scope_colocate(g, pace->board)) {
        /* After the group's members: the group itself is on the worker, a round trip away. */
        g->scope.after = g->nodes.at[update.node]->after;
        pace->news = config->async ? rf_graph_add(g, &op_draw_ticket, NULL,
                                                  RF_LIST(pace->board, pace->worker), NULL)
                                   : post_report(g, pace, optimizer->roll_call, report);
    }
}
