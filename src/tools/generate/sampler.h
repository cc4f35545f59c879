/* Drawing a token from a language model's logits. */
#ifndef RF_TOOLS_GENERATE_SAMPLER_H
#define RF_TOOLS_GENERATE_SAMPLER_H

#include "base/memory.h"

/* Set the members above `draws`, and zero the rest. */
typedef struct rf_sampler {
    double temperature; /* 0 takes the likeliest */
    size_t top_k;       /* 0 for all */
    uint64_t seed;
    int64_t first_id, n_ids; /* it draws from first_id up to, but without, n_ids */

    uint64_t draws;
    RF_VECTOR(struct rf_candidate) candidates; /* release with free() */
} rf_sampler;

typedef struct rf_sample {
    int64_t id;
    double log_probability; /* among all ids, at a temperature of 1 */
} rf_sample;

/* The result depends only on the settings, the logits and the number of earlier draws.
 *
 * Errors: RF_ERR_NUMERIC for a logit that is not finite. */
rf_status rf_sampler_draw(rf_sampler *sampler, const float *logits, rf_sample *out);

#endif
