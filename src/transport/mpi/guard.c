#include "transport/mpi/guard.h"

#include <stdlib.h>

#include "base/text.h"
#include "base/threads.h"
#include "transport/mpi/launcher.h"
#include "transport/mpi/startup.h"

#define TICK 0.25 /* seconds */

static void *stand_guard(void *context)
{
    rf_mpi_guard *g = context;
    /* All guards give up together, so the lowest ranks go first, to be the only ones heard. Ticks
     * are counted, since time in which the whole job was suspended is nobody's fault. */
    const int64_t first = -RF_MIN(g->rank, 4);
    for (int64_t ticks = first; (double)ticks * TICK < g->limit;) {
        rf_doorbell_sleep(&g->done, RF_SERVICE, 0, TICK);
        if (rf_doorbell_sequence(&g->done))
            return NULL;
        ticks = atomic_exchange(&g->has_progress, false) ? first : ticks + 1;
    }
    rf_report("rank %d " RF_GAVE_UP "; if they are only slow, raise the timeout", g->rank, g->limit,
              g->what);
    _Exit(EXIT_FAILURE);
}

rf_status rf_mpi_guard_begin(rf_mpi_guard *g, const char *what, double timeout)
{
    *g = (rf_mpi_guard){ .what = what,
                         .limit = timeout + RF_BLIND_GRACE,
                         .rank = rf_launcher_find().rank };
    return rf_thread_start(stand_guard, g, &g->thread);
}

void rf_mpi_guard_end(rf_mpi_guard *g)
{
    rf_doorbell_wake(&g->done, RF_SERVICE);
    pthread_join(g->thread, NULL);
}
