/* What `rankflow run` is asked to do, and those nodes and tensors in the imported graph. */
#ifndef RF_TOOLS_GRAPH_RUN_REQUEST_H
#define RF_TOOLS_GRAPH_RUN_REQUEST_H

#include "base/memory.h"
#include "data/names.h"
#include "rankflow/session.h"

typedef struct rf_run_request {
    const char *path;   /* of a graph or a model */
    rf_names feeds;     /* each NAME=FILE or NAME=LITERAL, with neither part empty */
    rf_names row_feeds; /* each NAME=FILE, whose rows are fed in batches */
    int64_t batch_size;
    rf_names inits, targets, fetches;
    int64_t steps;              /* the most to take */
    const char *until;          /* a bool scalar that ends them, or NULL */
    const char *restore, *save; /* or NULL */
    int64_t save_every;         /* 0 for only after the last step */
    const char *output;         /* an HDF5 file for the fetches, or NULL */
    const char *precision;      /* or NULL */
    bool json, soft_placement, log_placement;
} rf_run_request;

typedef struct rf_run_values {
    rf_value *at;
    size_t count;
} rf_run_values;

typedef struct rf_graph_run {
    rf_pool pool;
    rf_graph *graph;
    rf_feed *feeds;
    size_t n_feeds;
    rf_tensor *arrays; /* the first feeds are batches of these, which have equally many rows */
    size_t n_arrays;
    int64_t batch_size;
    rf_run_values inits, targets, fetches;
    rf_value stored_values;   /* a node that sets the variables of a SavedModel, or RF_NONE */
    rf_value until;           /* or RF_NONE */
    const char **fetch_names; /* without ":0"; each is there once */
} rf_graph_run;

/* Reads the graph and the feeds. Release the run even after a failure. */
rf_status rf_graph_run_load(const rf_run_request *request, rf_graph_run *run);
void rf_graph_run_release(rf_graph_run *run);

#endif
