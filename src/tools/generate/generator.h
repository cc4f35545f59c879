/* A language model's scores for the next token of a text that grows.
 *
 * While the text fits in the window, each token is decoded once. After that, every token has moved
 * to another place and has lost some of its past, so the whole window is computed again. */
#ifndef RF_TOOLS_GENERATE_GENERATOR_H
#define RF_TOOLS_GENERATE_GENERATOR_H

#include "train/job/job.h"
#include "train/model/layers/decoding.h"

typedef struct rf_generator {
    rf_job job;
    rf_session *session;
    const rf_input *input;
    int64_t n_ids;          /* that have both a score and a meaning */
    RF_VECTOR(int64_t) ids; /* the text so far, which the user appends to */

    rf_decoding decoding;
    rf_value window, window_logits; /* int64 [1, window], and the scores at decoding.position */
    int64_t *window_ids;

    /* The token, its position and then the states; the logits, and then the states. NULL if the
     * layers cannot decode. */
    rf_feed *feeds;
    rf_value *fetches;
    rf_tensor *results;
    size_t n_decoded;
    rf_pool pool;
} rf_generator;

/* Takes a trained model's config, with no data. It starts no ranks. The generator must not move.
 * Close it even after a failure. */
rf_status rf_generator_open(const rf_config *config, rf_generator *generator);
void rf_generator_close(rf_generator *generator);

/* Gives `n_ids` logits, which last until the next call. `ids` must have grown since the last. */
rf_status rf_generator_score(rf_generator *generator, const float **logits);

#endif
