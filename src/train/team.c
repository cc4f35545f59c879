#include "train/team.h"

#include <string.h>
#include <sys/resource.h>

#include "graph/graph.h"

#define JOIN_ELEMENTS ((size_t)1 << 16) /* at a time, which bounds the server's memory */

static rf_status infer_peak_memory(const rf_infer_args *args)
{
    args->out[0] = (rf_tensor){ RF_FLOAT64, RF_SCALAR, NULL };
    return RF_OK;
}

static rf_status read_peak_memory(const rf_kernel_args *args)
{
    struct rusage usage;
    if (getrusage(RUSAGE_SELF, &usage) != 0)
        return rf_error_errno(RF_ERR_IO, "cannot read this process's use of memory");
    *(double *)args->out[0].data = 1024.0 * (double)usage.ru_maxrss;
    return RF_OK;
}

static const rf_op_def op_peak_memory = {
    .name = "RfPeakMemory",
    .n_outputs = 1,
    .flags = RF_OP_STATEFUL,
    .infer = infer_peak_memory,
    .compute = read_peak_memory,
};
RF_REGISTER_OP(op_peak_memory)

rf_status rf_team_register_ops(void)
{
    return RF_OK;
}

static rf_value add_peaks(rf_graph *g, rf_value sum, const char *job, int tasks)
{
    for (int task = 0; task < tasks; task++) {
        char device[64];
        snprintf(device, sizeof device, "/job:%s/task:%d", job, task);
        rf_value peak = RF_NONE;
        RF_WITH (rf_scope_device(g, device))
            peak = rf_graph_add(g, &op_peak_memory, NULL, NULL, 0, NULL);
        sum = rf_add(g, sum, peak);
    }
    return sum;
}

rf_status rf_team_open(rf_cluster *cluster, rf_team *team)
{
    *team = (rf_team){ .worker = rf_cluster_rank(cluster), .workers = rf_cluster_workers(cluster) };
    RF_TRY(rf_graph_create(&team->graph));
    rf_graph *g = team->graph;
    RF_WITH (rf_scope_name(g, "team")) {
        team->terms = rf_placeholder(g, "terms", RF_FLOAT64, RF_SHAPE(RF_TEAM_MAX_TERMS));
        team->sums = rf_replica_sum(g, team->terms);
        team->parts = rf_placeholder(g, "parts", RF_FLOAT32, RF_SHAPE(RF_UNKNOWN));
        team->whole = rf_replica_sum(g, team->parts);
        team->peak_bytes = add_peaks(g, rf_scalar(g, RF_FLOAT64, 0), "worker", team->workers);
        team->peak_bytes = add_peaks(g, team->peak_bytes, "ps", rf_cluster_servers(cluster));
    }
    RF_TRY(rf_graph_status(g));
    return rf_session_create(g, RF_OPTIONS(rf_session_options, .cluster = cluster), &team->session);
}

void rf_team_close(rf_team *team)
{
    rf_session_destroy(team->session);
    rf_graph_destroy(team->graph);
    *team = (rf_team){ 0 };
}

rf_status rf_team_sum(rf_team *team, double *values, size_t count)
{
    double terms[RF_TEAM_MAX_TERMS] = { 0 }; /* one length, so that one plan serves */
    for (size_t i = 0; i < count; i++)
        terms[i] = values[i];
    rf_feed feed = { team->terms, rf_tensor_view(RF_FLOAT64, RF_SHAPE(RF_TEAM_MAX_TERMS), terms) };
    rf_tensor sums;
    RF_TRY(rf_session_run(team->session, &feed, 1, &team->sums, 1, &sums));
    for (size_t i = 0; i < count; i++)
        values[i] = ((const double *)sums.data)[i];
    return RF_OK;
}

rf_status rf_team_join(rf_team *team, float *values, size_t count)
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

rf_status rf_team_peak_bytes(rf_team *team, double *out)
{
    rf_tensor bytes;
    RF_TRY(rf_session_eval(team->session, team->peak_bytes, &bytes));
    *out = rf_tensor_at(&bytes, 0);
    return RF_OK;
}
