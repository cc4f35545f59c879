/* Cores, the pool of compute threads, and background threads. */
#ifndef RF_BASE_THREADS_H
#define RF_BASE_THREADS_H

#include <pthread.h>

#include "base/status.h"

#define RF_MAX_THREADS 1024

/* Refuses a user's number of threads, of which 0 means the default. */
rf_status rf_threads_check(int threads);

/* The cores that this process may run on. */
int rf_core_count(void);

/* Calls body(context, i) for each i in [0, count), on up to `threads` threads. For results that do
 * not depend on the number of threads, cut work into items by its shape alone. */
void rf_parallel_for(int threads, size_t count, void (*body)(const void *context, size_t item),
                     const void *context);

/* Starts a thread that receives no signals, which stay with the user's own threads. */
rf_status rf_thread_start(void *(*body)(void *), void *argument, pthread_t *out);

#endif
