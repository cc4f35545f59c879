#include "train/job/memory_check.h"

#include <string.h>

#include "runtime/rank/cluster.h"
#include "runtime/session/plan_stats.h"

#define REMEDY \
    "spread the variables over more servers and hosts, or make the model or the batch smaller"

typedef struct {
    const rf_cluster *cluster;
    const rf_rank_memory *memory;
    rf_rank_survey *surveys;
    int ranks;
} survey;

typedef struct {
    const char *name;
    size_t need;
    double available;
} host_total;

/* On the host, where a save copies all variables but the large tables. */
static size_t need_of(const survey *s, int rank)
{
    const rf_rank_survey *r = &s->surveys[rank];
    return 2 * r->variable_bytes - r->gpu_variable_bytes - r->uncopied_bytes + r->arena_bytes;
}

static rf_status check_rank(const survey *s, int rank)
{
    size_t need = need_of(s, rank);
    if ((double)need <= s->memory[rank].process_available)
        return RF_OK;
    return rf_error(
        RF_ERR_MEMORY,
        "the model is too big: rank %d on %s needs at least %s (%zu bytes), for %s of variables, "
        "what a save copies of them, and buffers, but can have only %s; " REMEDY,
        rank, rf_cluster_host(s->cluster, rank), rf_bytes_text(need).text, need,
        rf_bytes_text(s->surveys[rank].variable_bytes).text,
        rf_bytes_text((size_t)s->memory[rank].process_available).text);
}

/* Ranks may have cgroups of their own, so the host has at least the most that any of them sees. */
static rf_status sum_hosts(const survey *s, rf_map *by_name, host_total *hosts)
{
    for (int rank = 0; rank < s->ranks; rank++) {
        const char *name = rf_cluster_host(s->cluster, rank);
        host_total *host = rf_map_get(by_name, name);
        if (!host) {
            host = &hosts[by_name->count];
            host->name = name;
            RF_TRY(rf_map_put(by_name, name, host));
        }
        host->need += need_of(s, rank);
        host->available = RF_MAX(host->available, s->memory[rank].host_available);
    }
    return RF_OK;
}

static rf_status check_host(const host_total *host)
{
    if ((double)host->need <= host->available)
        return RF_OK;
    return rf_error(RF_ERR_MEMORY,
                    "the model is too big: the ranks on %s need at least %s (%zu bytes) together, "
                    "but it has only %s free; " REMEDY,
                    host->name, rf_bytes_text(host->need).text, host->need,
                    rf_bytes_text((size_t)host->available).text);
}

static bool share_card(const rf_cluster *cluster, int a, int b)
{
    const char *id = rf_cluster_card(cluster, a)->info.id;
    return a == b || (strcmp(id, rf_cluster_card(cluster, b)->info.id) == 0 &&
                      strcmp(rf_cluster_host(cluster, a), rf_cluster_host(cluster, b)) == 0);
}

static rf_status check_card(const survey *s, int worker)
{
    size_t variables = 0, buffers = 0;
    int sharing = 0;
    for (int other = 0; other < rf_cluster_workers(s->cluster); other++) {
        if (!share_card(s->cluster, worker, other))
            continue;
        variables += s->surveys[other].gpu_variable_bytes;
        buffers += s->surveys[other].gpu_arena_bytes;
        sharing++;
    }
    const rf_card_facts *card = rf_cluster_card(s->cluster, worker);
    if (variables + buffers <= card->free_bytes)
        return RF_OK;
    return rf_error(
        RF_ERR_MEMORY,
        "the model is too big for GPU %d (%s) on %s: its %d worker%s at least %s (%zu "
        "bytes), of which %s are variables, but it has only %s free; " RF_GPU_MEMORY_REMEDY,
        card->index, card->info.name, rf_cluster_host(s->cluster, worker), sharing,
        sharing == 1 ? " needs" : "s need", rf_bytes_text(variables + buffers).text,
        variables + buffers, rf_bytes_text(variables).text, rf_bytes_text(card->free_bytes).text);
}

static rf_status check_hosts(const survey *s)
{
    for (int rank = 0; rank < s->ranks; rank++)
        RF_TRY(check_rank(s, rank));
    rf_map by_name = { 0 };
    host_total *hosts = rf_alloc((size_t)s->ranks, sizeof *hosts);
    rf_status status = hosts ? sum_hosts(s, &by_name, hosts) : RF_ERR_MEMORY;
    for (size_t i = 0; status == RF_OK && i < by_name.count; i++)
        status = check_host(&hosts[i]);
    rf_map_release(&by_name, NULL);
    free(hosts);
    return status;
}

/* The hosts' variables come first, by themselves: a plan for terabytes would itself take long. */
static rf_status check_job(rf_job *job, const survey *s)
{
    const rf_target target = rf_cluster_target(s->cluster);
    RF_TRY(rf_survey_step(job->graph, &target, NULL, 0, NULL, 0, s->surveys));
    RF_TRY(check_hosts(s));
    RF_TRY(rf_job_shape_first_share(job));
    RF_TRY(rf_survey_step(job->graph, &target, job->feeds, job->n_step_feeds, RF_STEP_OF(job),
                          s->surveys));
    for (int worker = 0; target.gpus && worker < target.roles.workers; worker++)
        RF_TRY(check_card(s, worker));
    return check_hosts(s);
}

rf_status rf_memory_check(rf_job *job, rf_collectives *team, const rf_cluster *cluster)
{
    survey s = { .cluster = cluster };
    RF_TRY(rf_collectives_memory(team, &s.memory, &s.ranks));
    s.surveys = rf_alloc((size_t)s.ranks, sizeof *s.surveys);
    rf_status status = s.surveys ? check_job(job, &s) : RF_ERR_MEMORY;
    free(s.surveys);
    return status;
}
