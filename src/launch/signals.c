#include "launch/signals.h"

#include <stdatomic.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/status.h"

static const int numbers[] = { SIGTERM, SIGINT, SIGUSR1 };

static bool is_caught;
static atomic_bool requested, interrupted;
static _Atomic(rf_cluster *) listener;

sigset_t rf_stop_signals(void)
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

void rf_stop_catch_signals(void)
{
    struct sigaction action = { .sa_handler = on_signal, .sa_flags = SA_RESTART };
    for (size_t i = 0; i < RF_LENGTH(numbers); i++)
        sigaction(numbers[i], &action, NULL);
    is_caught = true;
}

bool rf_stop_is_caught(void)
{
    return is_caught;
}

bool rf_stop_was_requested(void)
{
    return requested;
}

void rf_stop_forward_to(rf_cluster *cluster)
{
    listener = cluster;
    if (requested)
        rf_cluster_request_stop(cluster);
}
