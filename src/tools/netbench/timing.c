#include "tools/netbench/timing.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>

#define GROWTH 8 /* of a batch over all before it, in case those were unusually fast */

size_t rf_batches_next(const rf_batches *batches)
{
    if (batches->effort.iterations)
        return batches->effort.iterations - batches->done;
    if (!batches->done)
        return batches->least;
    double done = (double)batches->done;
    double wanted = ceil((batches->effort.seconds - batches->seconds) / batches->seconds * done);
    if (batches->seconds >= batches->effort.seconds)
        return 0;
    size_t count = (size_t)fmax(fmin(wanted, GROWTH * done), (double)batches->least);
    return RF_MIN(count, RF_MAX_ITERATIONS - batches->done);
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

double rf_seconds_stalled(void)
{
    char line[96] = "", *second = NULL; /* nanoseconds on a core, and then waiting for one */
    FILE *counts = fopen("/proc/thread-self/schedstat", "re");
    if (!counts)
        return 0;
    bool is_read = fgets(line, sizeof line, counts) && strtod(line, &second) >= 0;
    fclose(counts);
    return is_read ? strtod(second, NULL) * 1e-9 : 0;
}
