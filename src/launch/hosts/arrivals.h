/* Which of an attempt's ranks have arrived, and on what hosts. With it the launcher names the ranks
 * that have no monitor to speak for them: one that never started, and those of a lost host. */
#ifndef RF_LAUNCH_HOSTS_ARRIVALS_H
#define RF_LAUNCH_HOSTS_ARRIVALS_H

#include "launch/hosts/hostfile.h"

/* Of no ranks when zeroed. */
typedef struct rf_arrivals {
    int ranks, workers, count;
    char (*hosts)[128]; /* by rank; empty until it has arrived */
} rf_arrivals;

rf_status rf_arrivals_open(rf_arrivals *a, int ranks, int servers);
void rf_arrivals_close(rf_arrivals *a);

/* Ignores a rank that is not expected. */
void rf_arrivals_add(rf_arrivals *a, long rank, const char *host);

/* Each reports one message. The second is for hosts of which some have failed a probe. */
void rf_arrivals_name_missing(const rf_arrivals *a, double seconds);
void rf_arrivals_name_lost(const rf_arrivals *a, const rf_host *hosts, size_t count);

#endif
