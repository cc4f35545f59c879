#include "train/state/shared_folder.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <unistd.h>

#include "base/file.h"
#include "graph/graph.h"
#include "rankflow/ops.h"
#include "rankflow/session.h"
#include "runtime/rank/cluster.h"
#include "transport/roles.h"

static rf_status infer_access(const rf_infer_args *args)
{
    args->out[0] = (rf_tensor){ RF_INT32, RF_SCALAR, NULL };
    return RF_OK;
}

/* Gives 0 if this rank may write to the file that the input names, and otherwise errno. */
static rf_status try_access(const rf_kernel_args *args)
{
    rf_path path;
    RF_TRY(rf_path_format(&path, "%.*s", (int)rf_tensor_bytes(&args->in[0]),
                          (const char *)args->in[0].data));
    *(int32_t *)args->out[0].data = access(path.text, W_OK) == 0 ? 0 : errno;
    return RF_OK;
}

static const rf_op_def op_access = {
    .name = "RfAccess",
    .inputs = { { "path", NULL, RF_ONLY(RF_UINT8), 0 } },
    .n_outputs = 1,
    .flags = RF_OP_STATEFUL | RF_OP_BLOCKING,
    .infer = infer_access,
    .compute = try_access,
};
RF_REGISTER_OP(op_access)

static rf_roles roles_of(const rf_cluster *cluster)
{
    return rf_cluster_target(cluster).roles;
}

static int rank_of_server(const rf_cluster *cluster, int task)
{
    return rf_roles_rank_of(roles_of(cluster), rf_cluster_workers(cluster) + task);
}

static bool is_elsewhere(const rf_cluster *cluster, int task)
{
    return strcmp(rf_cluster_host(cluster, rank_of_server(cluster, task)),
                  rf_cluster_host(cluster, rf_cluster_rank(cluster))) != 0;
}

/* One run asks all servers on other hosts. The others' answers are 0. */
static rf_value add_questions(const rf_cluster *cluster, rf_graph *g, const rf_path *probe)
{
    int servers = rf_roles_ps_tasks(roles_of(cluster));
    rf_value *answers = rf_pool_alloc(&g->pool, (size_t)servers, sizeof *answers);
    if (!answers)
        return rf_graph_fail(g, RF_ERR_MEMORY);
    rf_value path = rf_constant(
        g, rf_tensor_view(RF_UINT8, RF_SHAPE((int64_t)strlen(probe->text)), probe->text));
    for (int task = 0; task < servers; task++) {
        char device[64];
        snprintf(device, sizeof device, "/job:ps/task:%d", task);
        RF_WITH (rf_scope_device(g, device))
            answers[task] = is_elsewhere(cluster, task)
                                ? rf_graph_add(g, &op_access, NULL, &path, 1, NULL)
                                : rf_scalar(g, RF_INT32, 0);
    }
    return rf_stack(g, answers, (size_t)servers, 0);
}

static rf_status check_answers(const rf_cluster *cluster, const char *folder,
                               const rf_tensor *answers)
{
    for (int task = 0; task < answers->shape.dims[0]; task++) {
        int rank = rank_of_server(cluster, task);
        errno = ((const int32_t *)answers->data)[task];
        if (errno)
            return rf_error_errno(
                RF_ERR_IO,
                "%s must be on a shared file system, at the same path on every host, "
                "but rank %d (ps %d, on %s) cannot write to a file that was just made in it",
                folder, rank, task, rf_cluster_host(cluster, rank));
    }
    return RF_OK;
}

static rf_status ask_servers(rf_cluster *cluster, const char *folder, const rf_path *probe)
{
    rf_graph *g = NULL;
    RF_TRY(rf_graph_create(&g));
    rf_session *session = NULL;
    rf_tensor answers;
    rf_status status = rf_session_create(
        g, RF_OPTIONS(rf_session_options, .cluster = cluster, .device = "cpu"), &session);
    if (status == RF_OK)
        status = rf_session_eval(session, add_questions(cluster, g, probe), &answers);
    if (status == RF_OK)
        status = check_answers(cluster, folder, &answers);
    rf_session_destroy(session);
    rf_graph_destroy(g);
    return status;
}

rf_status rf_check_shared_folder(rf_cluster *cluster, const char *folder)
{
    bool needs_sharing = false;
    for (int task = 0; task < rf_roles_ps_tasks(roles_of(cluster)); task++)
        needs_sharing |= is_elsewhere(cluster, task);
    if (!needs_sharing || !rf_path_is_folder(folder))
        return RF_OK;

    rf_path probe; /* under a new name, of which no host's cache can have an opinion */
    RF_TRY(rf_path_format(&probe, "%s/.probe-XXXXXX", folder));
    int file = mkostemp(probe.text, O_CLOEXEC);
    if (file < 0)
        return rf_error_errno(RF_ERR_IO, "cannot write to %s", folder);
    close(file);
    rf_status status = ask_servers(cluster, folder, &probe);
    unlink(probe.text);
    return status;
}
