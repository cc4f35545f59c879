#include "transport/verbs/port_groups.h"

#include <string.h>

#include "base/memory.h"

/* Ranks may have been given different options for one port. */
static bool is_same_port(const rf_rdma_port *a, const rf_rdma_port *b)
{
    return strcmp(a->device, b->device) == 0 && a->number == b->number && a->mtu == b->mtu &&
           a->n_gids == b->n_gids && a->gids[0].index == b->gids[0].index &&
           a->n_pkeys == b->n_pkeys && a->pkeys[0].key == b->pkeys[0].key;
}

rf_status rf_port_groups_find(const rf_peers *peers, const rf_rdma_port *ports, rf_port_groups *out)
{
    *out = (rf_port_groups){ .at = rf_alloc((size_t)peers->size, sizeof *out->at),
                             .ranks = rf_alloc((size_t)peers->size, sizeof *out->ranks) };
    if (!out->at || !out->ranks)
        return RF_ERR_MEMORY;
    const rf_roles roles = peers->all[0].roles;
    for (int rank = 0; rank < peers->size; rank++) {
        struct rf_port_group *group = out->at, *end = out->at + out->count;
        while (group < end && !(rf_peers_share_host(peers, rank, group->first_rank) &&
                                is_same_port(&ports[rank], &ports[group->first_rank])))
            group++;
        if (group == end)
            out->at[out->count++].first_rank = rank;
        group->talks_to_all |= rank == 0 || rank >= roles.workers || rf_roles_colocate(roles);
        out->ranks[rank] = (struct rf_port_user){ (int)(group - out->at), group->size++ };
    }
    return RF_OK;
}

void rf_port_groups_release(rf_port_groups *groups)
{
    free(groups->at);
    free(groups->ranks);
}

bool rf_port_groups_probe(const rf_port_groups *groups, int a, int b)
{
    const struct rf_port_user *one = &groups->ranks[a], *other = &groups->ranks[b];
    if (one->group == other->group)
        return one->place + other->place == 1;
    const struct rf_port_group *ours = &groups->at[one->group], *theirs = &groups->at[other->group];
    return (ours->talks_to_all || theirs->talks_to_all) &&
           one->place == other->group % ours->size && other->place == one->group % theirs->size;
}
