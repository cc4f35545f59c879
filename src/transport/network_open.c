/* Opening and closing a network. */
#include "base/memory.h"
#include "transport/mpi/startup.h"
#include "transport/network_state.h"

static atomic_int n_connected; /* networks of several ranks; each has its own lock on MPI */

static rf_status choose_roles(const rf_network_config *config, int size, rf_roles *out)
{
    int workers = config->workers, servers = config->servers;
    const char *ranks = size == 1 ? "rank" : "ranks";
    if (workers < 0 || servers < 0)
        return rf_error(RF_ERR_ARGUMENT, "%d workers and %d servers make no sense", workers,
                        servers);
    if (servers >= size)
        return rf_error(RF_ERR_ARGUMENT, "%d server%s would leave no worker in a job of %d %s",
                        servers, servers == 1 ? "" : "s", size, ranks);
    if (workers > size || (workers && servers && workers + servers != size))
        return rf_error(RF_ERR_ARGUMENT, "%d workers and %d servers do not fit a job of %d %s",
                        workers, servers, size, ranks);
    workers = workers ? workers : size - servers;
    *out = (rf_roles){ workers, size - workers };
    return RF_OK;
}

static rf_status connect_ranks(rf_network *n, const rf_network_config *config, MPI_Comm parent,
                               rf_roles roles)
{
    MPI_Request request;
    RF_TRY(RF_MPI(MPI_Comm_idup(parent, &n->comm, &request)));
    RF_TRY(rf_mpi_wait(&request, n->timeout, "start"));
    RF_TRY(RF_MPI(MPI_Comm_set_errhandler(n->comm, MPI_ERRORS_RETURN)));
    RF_TRY(rf_peers_meet(&n->peers, &n->comm, roles, n->timeout));
    RF_TRY(rf_mailbox_create(&n->comm, &n->mailbox));
    RF_TRY(rf_routes_open(&n->routes, config, &n->peers, &n->comm));
    return rf_liveness_start(n);
}

static rf_status join(rf_network *n, const rf_network_config *config)
{
    int rank = 0, size = 1;
    MPI_Comm parent = config->mpi_comm ? *(const MPI_Comm *)config->mpi_comm : MPI_COMM_WORLD;
    if (parent == MPI_COMM_NULL)
        return rf_error(RF_ERR_ARGUMENT, "the communicator is MPI_COMM_NULL");
    if (!config->alone && rf_mpi_launched()) {
        if (atomic_load(&n_connected) && !rf_mpi_is_reentrant())
            return rf_error(RF_ERR_STATE, "a cluster is open already; for two at once, initialise "
                                          "MPI yourself with MPI_THREAD_MULTIPLE");
        rf_mpi_set_timeout(config->timeout);
        RF_TRY(rf_mpi_start(&rank, &size));
        n->started_mpi = true;
        int is_inter = 0;
        MPI_Comm_test_inter(parent, &is_inter);
        if (is_inter)
            return rf_error(RF_ERR_ARGUMENT, "the communicator is an intercommunicator; join its "
                                             "groups with MPI_Intercomm_merge");
        MPI_Comm_size(parent, &size);
    }
    rf_roles roles;
    RF_TRY(choose_roles(config, size, &roles));
    if (size > 1)
        return connect_ranks(n, config, parent, roles);
    RF_TRY(rf_peers_meet(&n->peers, NULL, roles, 0));
    return rf_routes_open(&n->routes, config, &n->peers, NULL);
}

static void destroy(rf_network *n)
{
    for (rf_mail *mail; (mail = rf_network_receive(n));)
        free(mail);
    rf_routes_release(&n->routes);
    rf_mailbox_destroy(n->mailbox);
    rf_peers_release(&n->peers);
    pthread_mutex_destroy(&n->lock);
    free(n);
}

rf_status rf_network_open(const rf_network_config *config, rf_network **out)
{
    if (!config->alone) /* a session of its own must not cancel the job's stop */
        rf_liveness_reset();
    rf_network *n = rf_alloc_buffer(sizeof *n); /* aligned for the doorbells */
    if (!n)
        return RF_ERR_MEMORY;
    *n = (rf_network){ .timeout = config->timeout, .comm = MPI_COMM_NULL, .inbox_end = &n->inbox };
    pthread_mutex_init(&n->lock, NULL);
    rf_status status = join(n, config);
    if (status == RF_OK) {
        atomic_fetch_add(&n_connected, rf_network_is_connected(n));
        *out = n;
        return RF_OK;
    }
    if (n->started_mpi)
        rf_mpi_cancel();
    if (status == RF_ERR_NETWORK) /* MPI may still hold our buffers */
        return status;
    if (n->comm != MPI_COMM_NULL)
        MPI_Comm_free(&n->comm);
    destroy(n);
    return status;
}

rf_status rf_network_close(rf_network *n)
{
    rf_status status = rf_liveness_finish(n);
    if (status != RF_OK && rf_network_is_connected(n)) /* MPI may still hold our buffers */
        return status;
    atomic_fetch_sub(&n_connected, rf_network_is_connected(n));
    if (n->started_mpi)
        rf_mpi_finish();
    destroy(n);
    return status;
}
