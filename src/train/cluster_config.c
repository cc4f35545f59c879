#include "train/cluster_config.h"

#include <string.h>

#include "base/threads.h"

#define MAX_RANKS 65536

static rf_status check_servers(rf_pool *pool, const rf_key *key, rf_setting *value)
{
    if (strcmp(value->text, "colocated") == 0 || rf_check_integer(pool, key, value) == RF_OK)
        return RF_OK;
    return rf_setting_refuse(value, "a number of servers, or colocated");
}

static const char *const transport_names[] = { "auto", "mpi" };
static const rf_choices transports = { RF_ROWS(transport_names), .absent = "shm verbs" };

const rf_key rf_cluster_keys[] = {
    { "workers", rf_check_integer, "1", .min = 1, .max = MAX_RANKS },
    { "ps", check_servers, "colocated", .min = 0, .max = MAX_RANKS },
    { "transport", rf_check_choice, "auto", .table = &transports },
    { "threads", rf_check_integer, .min = 1, .max = RF_MAX_THREADS },
    { "timeout", rf_check_number, "60", .max = FLT_MAX, .above_min = true },
    { 0 },
};

rf_cluster_options rf_config_cluster_options(const rf_config *config)
{
    return (rf_cluster_options){
        .struct_size = sizeof(rf_cluster_options),
        .workers = config->workers,
        .threads = config->threads,
        .timeout = config->timeout,
        .transport = config->transport,
    };
}
