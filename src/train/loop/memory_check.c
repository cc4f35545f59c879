#include "train/loop/memory_check.h"

#include "runtime/session/plan_stats.h"

#define REMEDY \
    "spread the variables over more servers and hosts, or make the model or the batch smaller"

typedef struct {
    const rf_cluster *cluster;
    const rf_rank_memory *memory;
    rf_rank_survey *surveys;
    int ranks;
} fit;

typedef struct {
    const char *name;
    size_t need;
    double room;
} host_total;

/* A save copies the variables. */
static size_t need_of(const fit *f, int rank)
{
    return 2 * f->surveys[rank].variable_bytes + f->surveys[rank].arena_bytes;
}

static rf_status check_rank(const fit *f, int rank)
{
    size_t need = need_of(f, rank);
    if ((double)need <= f->memory[rank].process_room)
        return RF_OK;
    return rf_error(
        RF_ERR_MEMORY,
        "the model is too big: rank %d on %s needs at least %s (%zu bytes), for %s of variables, "
        "their copy during a save, and buffers, but can have only %s; " REMEDY,
        rank, rf_cluster_host(f->cluster, rank), rf_bytes_text(need).text, need,
        rf_bytes_text(f->surveys[rank].variable_bytes).text,
        rf_bytes_text((size_t)f->memory[rank].process_room).text);
}

/* Ranks may have cgroups of their own, so the host has at least the most that any of them sees. */
static rf_status sum_hosts(const fit *f, rf_map *by_name, host_total *hosts)
{
    for (int rank = 0; rank < f->ranks; rank++) {
        const char *name = rf_cluster_host(f->cluster, rank);
        host_total *host = rf_map_get(by_name, name);
        if (!host) {
            host = &hosts[by_name->count];
            host->name = name;
            RF_TRY(rf_map_put(by_name, name, host));
        }
        host->need += need_of(f, rank);
        host->room = RF_MAX(host->room, f->memory[rank].host_room);
    }
    return RF_OK;
}

static rf_status check_host(const host_total *host)
{
    if ((double)host->need <= host->room)
        return RF_OK;
    return rf_error(RF_ERR_MEMORY,
                    "the model is too big: the ranks on %s need at least %s (%zu bytes) together, "
                    "but it has only %s free; " REMEDY,
                    host->name, rf_bytes_text(host->need).text, host->need,
                    rf_bytes_text((size_t)host->room).text);
}

static rf_status check_all(const fit *f)
{
    for (int rank = 0; rank < f->ranks; rank++)
        RF_TRY(check_rank(f, rank));
    rf_map by_name = { 0 };
    host_total *hosts = rf_alloc((size_t)f->ranks, sizeof *hosts);
    rf_status status = hosts ? sum_hosts(f, &by_name, hosts) : RF_ERR_MEMORY;
    for (size_t i = 0; status == RF_OK && i < by_name.count; i++)
        status = check_host(&hosts[i]);
    rf_map_release(&by_name, NULL);
    free(hosts);
    return status;
}

/* The variables come first, by themselves: a plan for terabytes would itself take long. */
static rf_status check_job(rf_job *job, const fit *f)
{
    const rf_config *config = job->config;
    RF_TRY(
        rf_survey_step(job->graph, config->workers, config->servers, NULL, 0, NULL, 0, f->surveys));
    RF_TRY(check_all(f));
    RF_TRY(rf_job_shape_first_share(job));
    RF_TRY(rf_survey_step(job->graph, config->workers, config->servers, job->feeds,
                          job->n_step_feeds, RF_STEP_OF(job), f->surveys));
    return check_all(f);
}

rf_status rf_memory_check(rf_job *job, rf_collectives *team, const rf_cluster *cluster)
{
    fit f = { .cluster = cluster };
    RF_TRY(rf_collectives_memory(team, &f.memory, &f.ranks));
    f.surveys = rf_alloc((size_t)f.ranks, sizeof *f.surveys);
    rf_status status = f.surveys ? check_job(job, &f) : RF_ERR_MEMORY;
    free(f.surveys);
    return status;
}
