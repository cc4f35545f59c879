#include "train/loop/collectives.h"

#include <string.h>

#include "base/memory_limits.h"
#include "graph/graph.h"

#define JOIN_ELEMENTS ((size_t)1 << 16) /* at a time, which bounds the server's memory */

#define MEMORY_FIELDS ((int64_t)(sizeof(rf_rank_memory) / sizeof(double)))

static rf_status infer_memory(const rf_infer_args *args)
{
    args->out[0] = (rf_tensor){ RF_FLOAT64, RF_SHAPE(MEMORY_FIELDS), NULL };
    return RF_OK;
}

static rf_status read_memory(const rf_kernel_args *args)
{
    rf_memory_limits room = rf_memory_limits_now();
    *(rf_rank_memory *)args->out[0].data =
        (rf_rank_memory){ (double)rf_memory_peak(), (double)room.host, (double)room.process };
    return RF_OK;
}

static const rf_op_def op_memory = {
    .name = "RfMemory",
    .n_outputs = 1,
    .flags = RF_OP_STATEFUL,
    .infer = infer_memory,
    .compute = read_memory,
};
RF_REGISTER_OP(op_memory)

static rf_value add_memory(rf_graph *g, int workers, int servers)
{
    size_t ranks = (size_t)workers + (size_t)servers;
    rf_value *each = rf_pool_alloc(&g->pool, ranks, sizeof *each);
    if (!each)
        return rf_graph_fail(g, RF_ERR_MEMORY);
    for (int rank = 0; rank < workers + servers; rank++) {
        char device[64];
        snprintf(device, sizeof device, "/job:%s/task:%d",
                 rank < workers ? RF_JOB_WORKER : RF_JOB_PS,
                 rank < workers ? rank : rank - workers);
        RF_WITH (rf_scope_device(g, device))
            each[rank] = rf_graph_add(g, &op_memory, NULL, NULL, 0, NULL);
    }
    return rf_concat(g, each, ranks, 0);
}

rf_status rf_collectives_open(rf_cluster *cluster, rf_collectives *team)
{
    *team = (rf_collectives){ .worker = rf_cluster_rank(cluster),
                              .workers = rf_cluster_workers(cluster) };
    RF_TRY(rf_graph_create(&team->graph));
    rf_graph *g = team->graph;
    RF_WITH (rf_scope_name(g, "team")) {
        team->terms = rf_placeholder(g, "terms", RF_FLOAT64, RF_SHAPE(RF_COLLECTIVES_MAX_TERMS));
        team->sums = rf_replica_sum(g, team->terms);
        team->parts = rf_placeholder(g, "parts", RF_FLOAT32, RF_SHAPE(RF_UNKNOWN));
        team->whole = rf_replica_sum(g, team->parts);
        team->memory = add_memory(g, team->workers, rf_cluster_servers(cluster));
    }
    RF_TRY(rf_graph_status(g));
    return rf_session_create(g, RF_OPTIONS(rf_session_options, .cluster = cluster, .device = "cpu"),
                             &team->session);
}

void rf_collectives_close(rf_collectives *team)
{
    rf_session_destroy(team->session);
    rf_graph_destroy(team->graph);
    *team = (rf_collectives){ 0 };
}

rf_status rf_collectives_sum(rf_collectives *team, double *values, size_t count)
{
    double terms[RF_COLLECTIVES_MAX_TERMS] = { 0 }; /* one length, so that one plan serves */
    for (size_t i = 0; i < count; i++)
        terms[i] = values[i];
    rf_feed feed = { team->terms,
                     rf_tensor_view(RF_FLOAT64, RF_SHAPE(RF_COLLECTIVES_MAX_TERMS), terms) };
    rf_tensor sums;
    RF_TRY(rf_session_run(team->session, &feed, 1, &team->sums, 1, &sums));
    for (size_t i = 0; i < count; i++)
        values[i] = ((const double *)sums.data)[i];
    return RF_OK;
}

rf_status rf_collectives_join(rf_collectives *team, float *values, size_t count)
{
    for (size_t first = 0; team->workers > 1 && first < count; first += JOIN_ELEMENTS) {
        size_t length = RF_MIN(JOIN_ELEMENTS, count - first);
        rf_feed feed = { team->parts,
                         rf_tensor_view(RF_FLOAT32, RF_SHAPE((int64_t)length), values + first) };
        rf_tensor whole;
        RF_TRY(rf_session_run(team->session, &feed, 1, &team->whole, 1, &whole));
        memcpy(values + first, whole.data, length * sizeof *values);
    }
    return RF_OK;
}

rf_status rf_collectives_memory(rf_collectives *team, const rf_rank_memory **ranks, int *count)
{
    rf_tensor all;
    RF_TRY(rf_session_eval(team->session, team->memory, &all));
    *ranks = all.data;
    *count = (int)(all.shape.dims[0] / MEMORY_FIELDS);
    return RF_OK;
}

rf_status rf_collectives_peak_bytes(rf_collectives *team, double *out)
{
    const rf_rank_memory *ranks;
    int count;
    RF_TRY(rf_collectives_memory(team, &ranks, &count));
    *out = 0;
    for (int rank = 0; rank < count; rank++)
        *out += ranks[rank].peak;
    return RF_OK;
}
