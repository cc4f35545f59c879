/* `rankflow generate`: a prompt and the tokens that a language model adds to it, on stdout. */
#ifndef RF_TOOLS_GENERATE_GENERATE_H
#define RF_TOOLS_GENERATE_GENERATE_H

#include "base/json.h"
#include "tools/generate/generator.h"
#include "tools/generate/sampler.h"

typedef struct rf_generate_request {
    const char *prompt;
    size_t length; /* the tokens to add */
    double temperature;
    size_t top_k, seed;
    bool json;
} rf_generate_request;

typedef struct rf_generation {
    const rf_generate_request *request;
    rf_generator generator;
    rf_sampler sampler;

    FILE *stream; /* fills `text` */
    char *text;
    size_t size, shown;
    json_t *ids, *log_probabilities;
} rf_generation;

/* Opens the model of a config from rf_trained_load_config(), and reads the prompt. It borrows both
 * arguments, and must not move. Close it even after a failure. */
rf_status rf_generation_open(const rf_generate_request *request, rf_config *config,
                             rf_generation *generation);
void rf_generation_close(rf_generation *generation);

rf_status rf_generation_run(rf_generation *generation);

#endif
