#include "launch/signals.h"

#include <stdatomic.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/status.h"

static const int numbers[] = { SIGTERM, SIGINT, SIGUSR1, SIGHUP };

static bool is_caught;

/* The flag that a job reads is its cluster's. `requested` holds a signal until there is one. */
static atomic_bool requested, interrupted;
static _Atomic(rf_cluster *) listener;

/* As this process began, since a library may set a handler of its own. */
static bool is_under_nohup(void)
{
    static bool is_known, ignores;
    struct sigaction action;
    if (!is_known && sigaction(SIGHUP, NULL, &action) == 0)
        ignores = action.sa_handler == SIG_IGN;
    is_known = true;
    return ignores;
}

sigset_t rf_stop_signals(void)
{
    sigset_t set;
    sigemptyset(&set);
    for (size_t i = 0; i < RF_LENGTH(numbers); i++)
        sigaddset(&set, numbers[i]);
    if (is_under_nohup())
        sigdelset(&set, SIGHUP);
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
    sigset_t set = rf_stop_signals();
    for (size_t i = 0; i < RF_LENGTH(numbers); i++)
        if (sigismember(&set, numbers[i]))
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
    if (is_caught) /* again: UCX takes SIGHUP for its debugging when MPI loads it */
        rf_stop_catch_signals();
    if (requested)
        rf_cluster_request_stop(cluster);
}
