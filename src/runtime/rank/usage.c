#include "runtime/rank/usage.h"

#include <math.h>

static _Thread_local rf_usage own;

rf_usage *rf_thread_usage(void)
{
    return &own;
}

void rf_usage_add_wait(rf_usage *usage, double seconds, rf_delays longest)
{
    double workers = fmin(seconds, longest.workers);
    double servers = fmin(seconds - workers, longest.servers);
    usage->workers += workers;
    usage->servers += servers;
    usage->network += seconds - workers - servers;
}
