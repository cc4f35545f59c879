/* A job's layout, as every JSON report gives it. */
#ifndef RF_TRAIN_CONFIG_JSON_H
#define RF_TRAIN_CONFIG_JSON_H

#include "base/json.h"

/* Sets "workers" and "ps". With no dedicated servers, "ps" is "colocated". */
static inline void rf_json_set_layout(json_t **object, int workers, int servers)
{
    rf_json_set(object, "workers", json_integer(workers));
    rf_json_set(object, "ps", servers ? json_integer(servers) : json_string("colocated"));
}

#endif
