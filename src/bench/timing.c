#include "bench/timing.h"

#include <math.h>
#include <stdlib.h>

#define GROWTH 8 /* of a batch over all before it, in case those were unusually fast */

size_t rf_pace_next(const rf_pace *pace)
{
    if (pace->effort.iterations)
        return pace->effort.iterations - pace->done;
    if (!pace->done)
        return pace->least;
    double done = (double)pace->done;
    double wanted = ceil((pace->effort.seconds - pace->seconds) / pace->seconds * done);
    if (pace->seconds >= pace->effort.seconds)
        return 0;
    size_t count = (size_t)fmax(fmin(wanted, GROWTH * done), (double)pace->least);
    return RF_MIN(count, RF_MAX_ITERATIONS - pace->done);
}

static int compare(const void *a, const void *b)
{
    double x = *(const double *)a, y = *(const double *)b;
    return (x > y) - (x < y);
}

/* The least value that at least this fraction of the values do not exceed. */
static double nearest_rank(const double *sorted, size_t count, double fraction)
{
    return sorted[(size_t)fmax(ceil(fraction * (double)count), 1) - 1];
}

double rf_quantile(double *values, size_t count, double fraction)
{
    qsort(values, count, sizeof *values, compare);
    return nearest_rank(values, count, fraction);
}

rf_latency rf_latency_of(double *seconds, size_t count)
{
    double median = rf_quantile(seconds, count, 0.5);
    return (rf_latency){ seconds[0], median, nearest_rank(seconds, count, 0.99), seconds[count - 1],
                         count };
}
