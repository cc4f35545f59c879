#include "base/clock.h"

double rf_now(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec + 1e-9 * (double)now.tv_nsec;
}

void rf_sleep(double seconds)
{
    struct timespec duration = rf_timespec(seconds);
    nanosleep(&duration, NULL);
}

struct timespec rf_timespec(double seconds)
{
    double bounded = fmin(fmax(seconds, 0), 2e9), whole = floor(bounded);
    return (struct timespec){ (time_t)whole, (long)((bounded - whole) * 1e9) };
}
