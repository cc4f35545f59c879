#include "stop.h"

#include <stdatomic.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/status.h"

static const int numbers[] = { SIGTERM, SIGINT, SIGUSR1 };

static atomic_bool requested, interrupted;
static _Atomic(rf_cluster *) listener;

sigset_t stop_signals(void)
{
    sigset_t set;
    sigemptyset(&set);
    for (size_t i = 0; i < RF_LENGTH(numbers); i++)
        sigaddset(&set, numbers[i]);
    return set;
}

static void on_signal(int number)
{
    if (number == SIGINT && atomic_exchange(&interrupted, true)) {
        static const char message[] = "rankflow: " STOP_AT_ONCE_MESSAGE "\n";
        (void)!write(STDERR_FILENO, message, sizeof message - 1);
        _exit(EXIT_FAILURE);
    }
    requested = true;
    rf_cluster_request_stop(listener);
}

/* The handler gets a stack of its own: a signal frame on the usual one corrupts the heap if it
 * arrives within oneDNN 2.6's AVX2 sgemm. The kernel picks the main thread whenever it can. */
void stop_catch_signals(void)
{
    static char stack[64 << 10];
    sigaltstack(&(stack_t){ .ss_sp = stack, .ss_size = sizeof stack }, NULL);
    struct sigaction action = { .sa_handler = on_signal, .sa_flags = SA_RESTART | SA_ONSTACK };
    for (size_t i = 0; i < RF_LENGTH(numbers); i++)
        sigaction(numbers[i], &action, NULL);
}

bool stop_was_requested(void)
{
    return requested;
}

void stop_forward_to(rf_cluster *cluster)
{
    listener = cluster;
    if (requested)
        rf_cluster_request_stop(cluster);
}
