/* Time, in seconds. */
#ifndef RF_BASE_CLOCK_H
#define RF_BASE_CLOCK_H

#include <math.h>
#include <time.h>

#define RF_NEVER ((double)INFINITY) /* a deadline */

/* CLOCK_MONOTONIC, which all processes of a host share. */
double rf_now(void);

/* A signal may cut it short. */
void rf_sleep(double seconds);

/* For a time of rf_now() or a duration. RF_NEVER becomes a time that is never reached. */
struct timespec rf_timespec(double seconds);

#endif
