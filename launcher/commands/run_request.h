/* What `rankflow run` is asked to do, read from its flags and found in the graph. */
#ifndef RF_LAUNCHER_COMMANDS_RUN_REQUEST_H
#define RF_LAUNCHER_COMMANDS_RUN_REQUEST_H

#include "command.h"
#include "rankflow/session.h"

typedef struct value_list {
    rf_value *at;
    size_t count;
} value_list;

typedef struct run_request {
    rf_pool pool;
    rf_graph *graph;
    rf_feed *feeds;
    size_t n_feeds;
    value_list inits, targets, fetches;
    const char **fetch_names; /* without ":0"; each is there once */
    int64_t steps;
} run_request;

/* Refuses flags that make no sense, without opening a file. */
rf_status run_request_check(const arguments *args);

/* Reads the graph and the feeds. Release the request even after a failure. */
rf_status run_request_load(const arguments *args, run_request *request);
void run_request_release(run_request *request);

#endif
