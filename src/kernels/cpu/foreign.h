/* Brackets a call into OpenBLAS or oneDNN, and then puts the thread back as its owner had it. */
#ifndef RF_KERNELS_CPU_FOREIGN_H
#define RF_KERNELS_CPU_FOREIGN_H

#include <omp.h>
#include <signal.h>
#include <stdbool.h>

typedef struct rf_foreign_call {
    int threads;
    bool defers_signals;
    sigset_t signals;
} rf_foreign_call;

/* Libraries built on OpenMP take their number of threads from the calling thread's setting.
 *
 * A signal whose handler runs within oneDNN 2.6's AVX2 sgemm corrupts the heap, so calls into
 * oneDNN must defer signals. */
static inline void rf_foreign_call_begin(rf_foreign_call *call, bool defer_signals)
{
    call->threads = omp_get_max_threads();
    call->defers_signals = defer_signals;
    omp_set_num_threads(1);
    if (defer_signals) {
        sigset_t all;
        sigfillset(&all);
        pthread_sigmask(SIG_BLOCK, &all, &call->signals);
    }
}

static inline void rf_foreign_call_end(const rf_foreign_call *call)
{
    if (call->defers_signals)
        pthread_sigmask(SIG_SETMASK, &call->signals, NULL);
    omp_set_num_threads(call->threads);
}

#endif
