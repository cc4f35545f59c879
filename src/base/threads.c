#include "base/threads.h"

#include <errno.h>
#include <sched.h>
#include <signal.h>

rf_status rf_threads_check(int threads)
{
    if (threads < 0 || threads > RF_MAX_THREADS)
        return rf_error(RF_ERR_ARGUMENT, "%d threads: expected 1 to %d, or 0 for the default",
                        threads, RF_MAX_THREADS);
    return RF_OK;
}

int rf_core_count(void)
{
    cpu_set_t cores;
    return sched_getaffinity(0, sizeof cores, &cores) == 0 ? CPU_COUNT(&cores) : 1;
}

void rf_parallel_for(int threads, size_t count, void (*body)(const void *context, size_t item),
                     const void *context)
{
    if (threads <= 1 || count <= 1) {
        for (size_t i = 0; i < count; i++)
            body(context, i);
        return;
    }
#pragma omp parallel for num_threads(threads) schedule(static)
    for (size_t i = 0; i < count; i++)
        body(context, i);
}

rf_status rf_thread_start(void *(*body)(void *), void *argument, pthread_t *out)
{
    sigset_t all, before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    int error = pthread_create(out, NULL, body, argument);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    errno = error;
    return error ? rf_error_errno(RF_ERR_MEMORY, "cannot start a thread") : RF_OK;
}
