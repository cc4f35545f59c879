/* Which rank runs which task. Tasks are numbered workers first, then the parameter servers that
 * have ranks of their own, then those that are colocated with workers. Hubs come apart from all
 * these: see compile/hub/hub.h. */
#ifndef RF_TRANSPORT_ROLES_H
#define RF_TRANSPORT_ROLES_H

#include <stdbool.h>

typedef struct rf_roles {
    int workers;
    int servers;            /* ranks of their own */
    bool only_tables_on_ps; /* on those ranks, so that the workers hold the other variables */
} rf_roles;

static inline int rf_roles_ranks(rf_roles roles)
{
    return roles.workers + roles.servers;
}

/* Whether every worker hosts a server task, for its share of the dense variables. */
static inline bool rf_roles_colocate(rf_roles roles)
{
    return !roles.servers || roles.only_tables_on_ps;
}

static inline int rf_roles_ps_tasks(rf_roles roles)
{
    return roles.servers + (rf_roles_colocate(roles) ? roles.workers : 0);
}

static inline int rf_roles_tasks(rf_roles roles)
{
    return roles.workers + rf_roles_ps_tasks(roles);
}

static inline int rf_roles_rank_of(rf_roles roles, int task)
{
    return task % rf_roles_ranks(roles);
}

static inline int rf_roles_hub_task(rf_roles roles, int rank)
{
    return 2 * rf_roles_ranks(roles) + rank;
}

/* Above the number of any task, even a hub's. */
static inline int rf_roles_task_limit(rf_roles roles)
{
    return rf_roles_hub_task(roles, roles.workers);
}

static inline bool rf_roles_is_colocated(rf_roles roles, int task)
{
    return task >= rf_roles_ranks(roles) && task < rf_roles_tasks(roles);
}

#endif
