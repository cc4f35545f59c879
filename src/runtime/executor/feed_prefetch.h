/* Takes a feed of a plan's next run to the GPU while this run computes. It goes to spare memory
 * there, since this run may still read its place in the arena. The next run's upload then has only
 * to copy it within the GPU. */
#ifndef RF_RUNTIME_EXECUTOR_FEED_PREFETCH_H
#define RF_RUNTIME_EXECUTOR_FEED_PREFETCH_H

#include "runtime/executor/executor.h"

typedef struct rf_feed_prefetch {
    rf_gpu_work *upload; /* NULL if the plan does anything else with the feed */
    rf_card *card;
    size_t bytes;
    char *spare;     /* on the GPU */
    char *pinned[2]; /* used in turn: a run's start is no proof that the last copy is over */
    int turn;
} rf_feed_prefetch;

/* `feed` is the placeholder's own tensor in the executor. Release *out even after a failure. */
rf_status rf_feed_prefetch_create(const rf_executor *executor, const rf_tensor *feed,
                                  rf_feed_prefetch *out);
void rf_feed_prefetch_release(rf_feed_prefetch *prefetch);

/* At most once in a run, and after that run's own upload has been queued. `data` is copied. */
rf_status rf_feed_prefetch_start(rf_feed_prefetch *prefetch, const void *data);

/* Whether the plan's runs take the feed from the latest prefetch, and not from the placeholder. */
void rf_feed_prefetch_use(const rf_feed_prefetch *prefetch, bool is_used);

#endif
