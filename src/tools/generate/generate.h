/* `rankflow generate`: a prompt and the tokens that a language model adds to it, on stdout. */
#ifndef RF_TOOLS_GENERATE_GENERATE_H
#define RF_TOOLS_GENERATE_GENERATE_H

#include <stdbool.h>

#include "train/job/overrides.h"

typedef struct rf_generate_request {
    const char *model; /* a run folder, a checkpoint or a model file */
    rf_overrides overrides;
    const char *prompt;
    size_t length; /* the tokens to add */
    double temperature;
    size_t top_k, seed;
    bool json;
} rf_generate_request;

/* Reports any failure, and gives an exit status. */
int rf_generate(const rf_generate_request *request);

#endif
