#include "runtime/rank/gpus.h"

#include <string.h>

/* What each rank tells the others. */
typedef struct {
    char device[8];
    int count;
    bool has_failed;
    bool shares; /* it has mapped the probes of its host's other workers */
    rf_gpu_handle probe;
    rf_card_facts card;
} offer;

/* Counts the workers before this rank on its host. */
static int turn_on_host(const rf_peers *peers)
{
    int turn = 0;
    for (int rank = 0; rank < peers->rank; rank++)
        turn += rf_peers_share_host(peers, rank, peers->rank);
    return turn;
}

static rf_status open_own(rf_cards *cards, const rf_peers *peers, const char *device, offer *mine)
{
    const rf_gpu_backend *backend;
    RF_TRY(rf_gpu_backend_find(device, &backend));
    RF_TRY(rf_cards_init(cards, backend, peers->rank, turn_on_host(peers)));
    if (!backend)
        return RF_OK;
    if (!backend->is_proven && peers->rank == 0)
        rf_report("the %s device is compiled, but untried on a card; \"make test-gpu\" checks it",
                  backend->name);
    rf_card *card;
    rf_mapping probe;
    RF_TRY(rf_cards_get(cards, 0, &card));
    RF_TRY(rf_card_take_exportable(card, 1, &probe));
    snprintf(mine->device, sizeof mine->device, "%s", backend->name);
    mine->count = RF_MIN(cards->count, RF_MOST_GPUS);
    mine->probe = probe.name.allocation;
    mine->card = (rf_card_facts){ card->gpu->name, card->gpu->id, .index = card->gpu->index };
    size_t total_bytes;
    return backend->free_bytes(card->gpu, &mine->card.free_bytes, &total_bytes);
}

/* Gives every rank the failure of `culprit`. */
static rf_status spread_failure(rf_network *network, int culprit, rf_failure *failure)
{
    const rf_peers *peers = rf_network_peers(network);
    rf_failure *all = rf_alloc((size_t)peers->size, sizeof *all);
    rf_status status =
        all ? rf_network_gather(network, failure, sizeof *failure, all) : RF_ERR_MEMORY;
    if (status == RF_OK)
        status = rf_failure_raise(&all[culprit]);
    if (status != RF_ERR_NETWORK) /* or MPI may still hold it */
        free(all);
    return peers->size == 1
               ? status
               : rf_error_wrap(status, "on %s", rf_peers_describe(peers, culprit).text);
}

static bool can_map_neighbours(rf_cards *cards, const rf_network *network, const offer *all)
{
    const rf_peers *peers = rf_network_peers(network);
    for (int rank = 0; rank < peers->all[0].roles.workers; rank++) {
        const rf_gpu_reference probe = { all[rank].probe, rank, 0 };
        const void *mapped;
        if (rank == peers->rank || !rf_peers_share_host(peers, rank, peers->rank))
            continue;
        if (!rf_network_lends_to(network, rank) ||
            rf_card_resolve(cards->open[0], &probe, &mapped) != RF_OK)
            return false;
    }
    return true;
}

/* The workers of a host form a group if each can map the memory of all. */
static rf_status form_groups(rf_job_gpus *gpus, rf_network *network, offer *all)
{
    const rf_peers *peers = rf_network_peers(network);
    int workers = peers->all[0].roles.workers;
    offer mine = { .shares =
                       peers->rank < workers && can_map_neighbours(&gpus->cards, network, all) };
    RF_TRY(rf_network_gather(network, &mine, sizeof mine, all));
    gpus->groups = rf_alloc((size_t)workers, sizeof *gpus->groups);
    if (!gpus->groups)
        return RF_ERR_MEMORY;
    for (int worker = 0; worker < workers; worker++) {
        int first = worker;
        bool all_share = true;
        for (int other = workers; other-- > 0;) {
            if (rf_peers_share_host(peers, worker, other)) {
                first = other;
                all_share &= all[other].shares;
            }
        }
        gpus->groups[worker] = all_share ? first : worker;
    }
    return RF_OK;
}

static rf_status agree(rf_job_gpus *gpus, rf_network *network, const char *device, offer *all)
{
    const rf_peers *peers = rf_network_peers(network);
    int workers = peers->all[0].roles.workers;
    offer mine = { .device = "cpu" };
    rf_failure failure = { RF_OK };
    if (peers->rank < workers)
        rf_failure_keep(&failure, open_own(&gpus->cards, peers, device, &mine));
    mine.has_failed = failure.status != RF_OK;
    RF_TRY(rf_network_gather(network, &mine, sizeof mine, all));

    for (int worker = 0; worker < workers; worker++)
        if (all[worker].has_failed)
            return spread_failure(network, worker, &failure);
    gpus->each = all[0].count;
    for (int worker = 1; worker < workers; worker++) {
        if (strcmp(all[worker].device, all[0].device) != 0)
            return rf_error(RF_ERR_ARGUMENT,
                            "worker 0 asks for the device %s, but worker %d for %s", all[0].device,
                            worker, all[worker].device);
        gpus->each = RF_MIN(gpus->each, all[worker].count);
    }
    if (!gpus->each)
        return RF_OK;
    gpus->facts = rf_alloc((size_t)workers, sizeof *gpus->facts);
    if (!gpus->facts)
        return RF_ERR_MEMORY;
    for (int worker = 0; worker < workers; worker++)
        gpus->facts[worker] = all[worker].card;
    return form_groups(gpus, network, all);
}

rf_status rf_job_gpus_open(rf_job_gpus *gpus, rf_network *network, const char *device)
{
    offer *all = rf_alloc((size_t)rf_network_peers(network)->size, sizeof *all);
    rf_status status = all ? agree(gpus, network, device, all) : RF_ERR_MEMORY;
    if (status != RF_ERR_NETWORK) /* or MPI may still hold it */
        free(all);
    return status;
}

void rf_job_gpus_release(rf_job_gpus *gpus)
{
    rf_cards_release(&gpus->cards);
    free(gpus->groups);
    free(gpus->facts);
}
