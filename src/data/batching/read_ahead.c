#include "data/batching/read_ahead.h"

#include <semaphore.h>

#include "base/memory.h"
#include "base/threads.h"

struct rf_read_ahead {
    rf_status (*read)(void *context);
    void *context;
    pthread_t thread;
    sem_t asked, done;
    bool started, succeeded, ending;
};

static void take(sem_t *semaphore)
{
    while (sem_wait(semaphore) != 0) /* a signal came */
        continue;
}

static void *serve(void *argument)
{
    rf_read_ahead *ahead = argument;
    for (take(&ahead->asked); !ahead->ending; take(&ahead->asked)) {
        ahead->succeeded = ahead->read(ahead->context) == RF_OK;
        sem_post(&ahead->done);
    }
    return NULL;
}

rf_status rf_read_ahead_create(rf_status (*read)(void *context), void *context, rf_read_ahead **out)
{
    rf_read_ahead *ahead = rf_alloc(1, sizeof *ahead);
    if (!ahead)
        return RF_ERR_MEMORY;
    *ahead = (rf_read_ahead){ .read = read, .context = context };
    sem_init(&ahead->asked, 0, 0);
    sem_init(&ahead->done, 0, 0);
    rf_status status = rf_thread_start(serve, ahead, &ahead->thread);
    if (status == RF_OK)
        *out = ahead;
    else
        free(ahead);
    return status;
}

void rf_read_ahead_destroy(rf_read_ahead *ahead)
{
    if (!ahead)
        return;
    rf_read_ahead_wait(ahead);
    ahead->ending = true;
    sem_post(&ahead->asked);
    pthread_join(ahead->thread, NULL);
    sem_destroy(&ahead->asked);
    sem_destroy(&ahead->done);
    free(ahead);
}

void rf_read_ahead_start(rf_read_ahead *ahead)
{
    ahead->started = true;
    sem_post(&ahead->asked);
}

bool rf_read_ahead_wait(rf_read_ahead *ahead)
{
    if (!ahead->started)
        return false;
    take(&ahead->done);
    ahead->started = false;
    return ahead->succeeded;
}
