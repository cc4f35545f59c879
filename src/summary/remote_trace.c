#include "summary/remote_trace.h"

#include <string.h>

#include "base/clock.h"
#include "base/trace.h"
#include "compile/plan.h"
#include "runtime/rank/cluster.h"

#define ROUND_TRIPS 16 /* of which the quickest counts */

struct rf_remote_trace_nodes {
    rf_value clock, chunk;
};

typedef struct {
    int64_t size, lost;
    char bytes[256 << 10];
} chunk;

/* ---- The ops ---- */

static rf_status infer_clock(const rf_infer_args *args)
{
    args->out[0] = (rf_tensor){ RF_FLOAT64, RF_SCALAR, NULL };
    return RF_OK;
}

static rf_status read_clock(const rf_kernel_args *args)
{
    *(double *)args->out[0].data = rf_now();
    return RF_OK;
}

static const rf_op_def op_clock = {
    .name = "RfClock",
    .n_outputs = 1,
    .flags = RF_OP_STATEFUL,
    .infer = infer_clock,
    .compute = read_clock,
};
RF_REGISTER_OP(op_clock)

static rf_status infer_chunk(const rf_infer_args *args)
{
    args->out[0] = (rf_tensor){ RF_INT64, RF_SHAPE(sizeof(chunk) / sizeof(int64_t)), NULL };
    return RF_OK;
}

static rf_status take_chunk(const rf_kernel_args *args)
{
    chunk *out = memset(args->out[0].data, 0, sizeof *out);
    out->size = (int64_t)rf_trace_take(out->bytes, sizeof out->bytes, &out->lost);
    return RF_OK;
}

static const rf_op_def op_take_trace = {
    .name = "RfTakeTrace",
    .n_outputs = 1,
    .flags = RF_OP_STATEFUL,
    .infer = infer_chunk,
    .compute = take_chunk,
};
RF_REGISTER_OP(op_take_trace)

/* ---- Running them ---- */

rf_status rf_remote_trace_open(rf_cluster *cluster, rf_remote_trace *probe)
{
    rf_roles roles = rf_cluster_target(cluster).roles;
    *probe =
        (rf_remote_trace){ .nodes = rf_alloc((size_t)rf_roles_ranks(roles), sizeof *probe->nodes) };
    if (!probe->nodes)
        return RF_ERR_MEMORY;
    RF_TRY(rf_graph_create(&probe->graph));
    rf_graph *g = probe->graph;
    for (int rank = 0; rank < rf_roles_ranks(roles); rank++) {
        rf_device device = rf_task_device(roles, rank); /* a rank's first task has its number */
        RF_WITH (rf_scope_device(g, rf_device_text(&device).text)) {
            probe->nodes[rank].clock = rf_graph_add(g, &op_clock, NULL, NULL, 0, NULL);
            probe->nodes[rank].chunk = rf_graph_add(g, &op_take_trace, NULL, NULL, 0, NULL);
        }
    }
    RF_TRY(rf_graph_status(g));
    return rf_session_create(g, RF_OPTIONS(rf_session_options, .cluster = cluster, .device = "cpu"),
                             &probe->session);
}

void rf_remote_trace_close(rf_remote_trace *probe)
{
    rf_session_destroy(probe->session);
    rf_graph_destroy(probe->graph);
    free(probe->nodes);
    *probe = (rf_remote_trace){ 0 };
}

/* Its clock was read at some time within the round trip, so the middle errs by half at most. */
rf_status rf_remote_trace_clock(rf_remote_trace *probe, int rank, rf_clock_reading *out)
{
    rf_clock_reading best = { .error = RF_NEVER };
    for (int i = 0; i < ROUND_TRIPS; i++) {
        rf_tensor theirs;
        double before = rf_now();
        RF_TRY(rf_session_eval(probe->session, probe->nodes[rank].clock, &theirs));
        double half = (rf_now() - before) / 2;
        if (half < best.error)
            best = (rf_clock_reading){ before + half, rf_tensor_at(&theirs, 0) - (before + half),
                                       half };
    }
    *out = best;
    return RF_OK;
}

rf_status rf_remote_trace_record(rf_remote_trace *probe, int rank, rf_trace_record *record,
                                 int64_t *lost)
{
    for (*lost = 0;;) {
        rf_tensor fetched;
        RF_TRY(rf_session_eval(probe->session, probe->nodes[rank].chunk, &fetched));
        const chunk *taken = fetched.data;
        size_t size = (size_t)taken->size;
        if (!rf_reserve(&record->at, &record->capacity, record->count + size + 1, 1))
            return RF_ERR_MEMORY;
        memcpy(record->at + record->count, taken->bytes, size);
        record->count += size;
        *lost = RF_MAX(*lost, taken->lost);
        if (size < sizeof taken->bytes)
            return RF_OK;
    }
}
