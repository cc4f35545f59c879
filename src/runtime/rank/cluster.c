#include "runtime/rank/cluster.h"

#include <string.h>

#include "runtime/rank/engine.h"
#include "transport/mpi/startup.h"

struct rf_cluster {
    rf_engine *engine;
    int threads; /* as asked for */
    atomic_bool stop_requested;
    rf_cluster *next_unused;
};

/* A server spends the job inside rf_cluster_close(), so its signal handler cannot know when to
 * forget the handle. Closed handles therefore stay valid memory, and later clusters use them. */
static rf_cluster *unused_handles;
static pthread_mutex_t handles_lock = PTHREAD_MUTEX_INITIALIZER;

static rf_cluster *take_handle(void)
{
    pthread_mutex_lock(&handles_lock);
    rf_cluster *cluster = unused_handles;
    if (cluster)
        unused_handles = cluster->next_unused;
    pthread_mutex_unlock(&handles_lock);
    return cluster ? cluster : rf_alloc(1, sizeof *cluster);
}

static void return_handle(rf_cluster *cluster)
{
    cluster->engine = NULL;
    pthread_mutex_lock(&handles_lock);
    cluster->next_unused = unused_handles;
    unused_handles = cluster;
    pthread_mutex_unlock(&handles_lock);
}

static bool ps_holds(const rf_cluster_options *options, const char *what)
{
    return strcmp(options->ps_holds ? options->ps_holds : "all", what) == 0;
}

rf_network_config rf_cluster_network_config(const rf_cluster_options *options)
{
    return (rf_network_config){
        .mpi_comm = options->mpi_comm,
        .workers = options->workers,
        .servers = options->servers,
        .only_tables_on_ps = ps_holds(options, "tables"),
        .timeout = options->timeout > 0 ? options->timeout : RF_DEFAULT_TIMEOUT,
        .transport = options->transport,
        .rdma = {
            .device = options->ib_dev,
            .port = options->ib_port,
            .has_gid_index = options->has_gid_index,
            .gid_index = options->gid_index,
            .service_level = options->sl,
            .traffic_class = options->tclass,
            .mtu = options->mtu,
            .pkey = options->pkey,
        },
    };
}

static rf_status open_cluster(const rf_cluster_options *given, bool alone, rf_cluster **out)
{
    rf_cluster_options options;
    RF_TRY(rf_options_read(given, &options, sizeof options));
    if (!(options.timeout >= 0))
        return rf_error(RF_ERR_ARGUMENT, "the timeout is %g s", options.timeout);
    if (!ps_holds(&options, "all") && !ps_holds(&options, "tables"))
        return rf_error(RF_ERR_ARGUMENT, "ps_holds is \"%s\", expected all or tables",
                        options.ps_holds);
    rf_network_config config = rf_cluster_network_config(&options);
    config.alone = alone;
    rf_cluster *cluster = take_handle();
    if (!cluster)
        return RF_ERR_MEMORY;
    cluster->threads = options.threads;
    atomic_store(&cluster->stop_requested, false);
    config.stop_requested = &cluster->stop_requested;
    rf_status status = rf_engine_open(&config, options.threads, options.device, &cluster->engine);
    if (status == RF_OK)
        *out = cluster;
    else
        return_handle(cluster);
    return status;
}

rf_status rf_cluster_open(const rf_cluster_options *options, rf_cluster **out)
{
    RF_REQUIRE(out);
    return open_cluster(options, false, out);
}

rf_status rf_cluster_open_alone(const rf_cluster_options *options, rf_cluster **out)
{
    return open_cluster(options, true, out);
}

rf_status rf_cluster_close(rf_cluster *cluster)
{
    if (!cluster)
        return RF_OK;
    rf_status status = rf_engine_close(cluster->engine);
    rf_engine_release(cluster->engine);
    return_handle(cluster);
    return status;
}

void rf_cluster_abort(rf_cluster *cluster, int exit_status, const char *message)
{
    rf_network_abort(cluster ? cluster->engine->network : NULL, exit_status,
                     message ? message : "aborted");
}

rf_engine *rf_cluster_engine(const rf_cluster *cluster)
{
    return cluster->engine;
}

rf_target rf_cluster_target(const rf_cluster *cluster)
{
    return cluster ? rf_engine_target(cluster->engine) : (rf_target){ .roles.workers = 1 };
}

int rf_cluster_rank(const rf_cluster *cluster)
{
    return cluster ? cluster->engine->rank : 0;
}

int rf_cluster_workers(const rf_cluster *cluster)
{
    return cluster ? cluster->engine->roles.workers : 1;
}

int rf_cluster_servers(const rf_cluster *cluster)
{
    return cluster ? cluster->engine->roles.servers : 0;
}

bool rf_cluster_is_worker(const rf_cluster *cluster)
{
    return rf_cluster_rank(cluster) < rf_cluster_workers(cluster);
}

void rf_cluster_request_stop(rf_cluster *cluster)
{
    if (cluster)
        atomic_store(&cluster->stop_requested, true);
}

bool rf_cluster_stop_requested(const rf_cluster *cluster)
{
    return cluster && atomic_load(&cluster->stop_requested);
}

static const rf_peers *peers_of(const rf_cluster *cluster)
{
    return rf_network_peers(cluster->engine->network);
}

const char *rf_cluster_host(const rf_cluster *cluster, int rank)
{
    return peers_of(cluster)->all[rank].host;
}

int rf_cluster_pid(const rf_cluster *cluster, int rank)
{
    return peers_of(cluster)->all[rank].pid;
}

int rf_cluster_threads(const rf_cluster *cluster, int rank)
{
    return cluster->threads ? cluster->threads : rf_engine_default_threads(peers_of(cluster), rank);
}

const rf_card_facts *rf_cluster_card(const rf_cluster *cluster, int rank)
{
    const rf_engine *engine = cluster->engine;
    return engine->gpus.each && rank < engine->roles.workers ? &engine->gpus.facts[rank] : NULL;
}

const char *rf_cluster_transport(const rf_cluster *cluster)
{
    return rf_network_transport_name(cluster->engine->network);
}

int rf_cluster_first_to_leave(const rf_cluster *cluster)
{
    rf_engine *e = cluster->engine;
    pthread_mutex_lock(&e->serving);
    int worker = e->rendezvous_table.first_to_leave;
    pthread_mutex_unlock(&e->serving);
    return worker;
}

const char *rf_cluster_device(const rf_cluster *cluster)
{
    const rf_gpu_backend *backend = cluster->engine->gpus.cards.backend;
    return backend ? backend->name : "cpu";
}

rf_short_text rf_cluster_describe_gpus(const rf_cluster *cluster)
{
    const rf_engine *engine = cluster->engine;
    return rf_job_gpus_describe(&engine->gpus, rf_network_peers(engine->network));
}
