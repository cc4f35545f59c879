#include "transport/routes.h"

#include <string.h>

#include "base/memory.h"

#define LIMIT_VARIABLE "RANKFLOW_MAX_MESSAGE"

const char *const rf_transport_names[] = { "mpi", "verbs", NULL };

rf_status rf_transport_check(const char *name, const rf_rdma_options *rdma)
{
    (void)rdma;
    if (!name || strcmp(name, "auto") == 0 || strcmp(name, "mpi") == 0)
        return RF_OK;
    bool is_known = strcmp(name, "shm") == 0 || strcmp(name, "verbs") == 0;
    return rf_error(is_known ? RF_ERR_UNSUPPORTED : RF_ERR_ARGUMENT,
                    "this version has no transport \"%s\"; use \"auto\" or \"mpi\"", name);
}

static rf_status read_max_message(size_t *out)
{
    const char *text = getenv(LIMIT_VARIABLE);
    char *end = NULL;
    long long bytes = text ? strtoll(text, &end, 10) : (long long)RF_MPI_MAX_MESSAGE;
    if ((end && *end) || bytes < 1 || bytes > (long long)RF_MPI_MAX_MESSAGE)
        return rf_error(RF_ERR_ARGUMENT, "%s must be a number of bytes from 1 to %zu, not \"%s\"",
                        LIMIT_VARIABLE, RF_MPI_MAX_MESSAGE, text);
    *out = (size_t)bytes;
    return RF_OK;
}

rf_status rf_routes_open(rf_routes *routes, const rf_network_config *config, const rf_peers *peers,
                         const void *comm)
{
    size_t max_message;
    RF_TRY(rf_transport_check(config->transport, &config->rdma));
    RF_TRY(read_max_message(&max_message));
    snprintf(routes->name, sizeof routes->name, comm ? "mpi" : "none");
    if (!comm)
        return RF_OK;
    routes->to = rf_alloc((size_t)peers->size, sizeof(rf_transport *));
    if (!routes->to)
        return RF_ERR_MEMORY;
    RF_TRY(rf_mpi_transport_open(comm, max_message, &routes->mpi));
    routes->open[routes->n_open++] = routes->mpi;
    for (int rank = 0; rank < peers->size; rank++)
        routes->to[rank] = routes->mpi;
    return RF_OK;
}

void rf_routes_release(rf_routes *routes)
{
    for (size_t i = 0; i < routes->n_open; i++)
        routes->open[i]->ops->close(routes->open[i]);
    free(routes->to);
}
