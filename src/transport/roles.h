/* Which rank runs which task. Tasks are numbered workers first, then parameter servers. */
#ifndef RF_TRANSPORT_ROLES_H
#define RF_TRANSPORT_ROLES_H

typedef struct rf_roles {
    int workers;
    int servers; /* ranks of their own; 0 when every worker hosts a server task */
} rf_roles;

static inline int rf_roles_ranks(rf_roles roles)
{
    return roles.workers + roles.servers;
}

static inline int rf_roles_ps_tasks(rf_roles roles)
{
    return roles.servers ? roles.servers : roles.workers;
}

static inline int rf_roles_tasks(rf_roles roles)
{
    return roles.workers + rf_roles_ps_tasks(roles);
}

static inline int rf_roles_rank_of(rf_roles roles, int task)
{
    return task % rf_roles_ranks(roles);
}

#endif
