/* Which try of a job with --restarts this is. A later one takes the run folder from an earlier. */
#ifndef RF_TRAIN_CONFIG_ATTEMPT_H
#define RF_TRAIN_CONFIG_ATTEMPT_H

#include <stdint.h>

#include "base/text.h"

/* Zeroed for a job without restarts. */
typedef struct rf_attempt {
    uint64_t launcher; /* a random number */
    int number;        /* from 1 */
} rf_attempt;

/* Text that is not of the first's making gives a zeroed attempt. */
rf_short_text rf_attempt_text(rf_attempt attempt);
rf_attempt rf_attempt_parse(const char *text);

#endif
