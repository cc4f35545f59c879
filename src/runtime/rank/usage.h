/* What a thread's runs have waited for, and moved. A run that never waits reads no clock.
 *
 * A client only knows how long it waited. Each server reports what held up its part of the run,
 * and the wait is put down to those causes as far as they reach; the rest is the network's. */
#ifndef RF_RUNTIME_RANK_USAGE_H
#define RF_RUNTIME_RANK_USAGE_H

/* In seconds, during one run on one server. */
typedef struct rf_delays {
    double workers; /* idle, at a rendezvous that others had not reached */
    double servers; /* running kernels, for whichever client, or waiting for its GPU to */
} rf_delays;

typedef struct rf_usage {
    double workers, servers, network; /* seconds */
    double input;          /* seconds of loading the next input, which outlasted the GPU's work */
    double sent, received; /* bytes of tensors, to and from other ranks */
    double between_hosts;  /* bytes of tensors that any of the runs' tasks sent to another host */
} rf_usage;

/* The calling thread's sums, which it may also set. */
rf_usage *rf_thread_usage(void);

/* `longest` has each delay's greatest value over the run's servers. */
void rf_usage_add_wait(rf_usage *usage, double seconds, rf_delays longest);

#endif
