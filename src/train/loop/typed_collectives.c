/* The collectives on structs, flags and bytes, by way of those on numbers. */
#include <string.h>

#include "base/memory.h"
#include "train/loop/collectives.h"

rf_status rf_collectives_barrier(rf_collectives *team)
{
    return rf_collectives_sum(team, NULL, 0);
}

rf_status rf_collectives_sum_counts(rf_collectives *team, void *counts, size_t size)
{
    int64_t *each = counts;
    size_t count = size / sizeof *each;
    double terms[RF_COLLECTIVES_MAX_TERMS] = { 0 };
    for (size_t i = 0; i < count; i++)
        terms[i] = (double)each[i];
    if (team->workers > 1)
        RF_TRY(rf_collectives_sum(team, terms, count));
    for (size_t i = 0; i < count; i++)
        each[i] = (int64_t)terms[i];
    return RF_OK;
}

rf_status rf_collectives_any(rf_collectives *team, bool *flag)
{
    int64_t count = *flag;
    RF_TRY(rf_collectives_sum_counts(team, &count, sizeof count));
    *flag = count > 0;
    return RF_OK;
}

rf_status rf_collectives_gather(rf_collectives *team, void *data, size_t size)
{
    if (team->workers == 1)
        return RF_OK;
    uint8_t *bytes = data;
    float *values = rf_alloc(size, sizeof *values);
    if (!values)
        return RF_ERR_MEMORY;
    for (size_t i = 0; i < size; i++)
        values[i] = bytes[i];
    rf_status status = rf_collectives_join(team, values, size);
    for (size_t i = 0; i < size; i++)
        bytes[i] = (uint8_t)values[i];
    free(values);
    return status;
}

rf_status rf_collectives_broadcast(rf_collectives *team, void *data, size_t size)
{
    if (team->worker != 0)
        memset(data, 0, size);
    return rf_collectives_gather(team, data, size);
}
