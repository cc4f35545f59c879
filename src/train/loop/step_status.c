/* What a step is fed and gives, as structs. */
#include "tensor/tensor.h"
#include "train/loop/coordination.h"

rf_feed rf_coordination_as_feed(rf_coordination *c)
{
    return (rf_feed){ c->placeholder,
                      rf_tensor_view(RF_FLOAT64, RF_SHAPE(RF_COORDINATION_FED), &c->fed) };
}

rf_sync_status rf_sync_status_read(const rf_config *config, const rf_tensor *status)
{
    const double *values = status->data;
    size_t count = rf_tensor_count(status);
    rf_sync_status out = { 0 };
    if (config->backup_workers)
        out.steps_done = (int64_t)values[--count] / rf_coordination_quorum(config);
    out.votes = (int64_t)values[--count];
    rf_totals_add(&out.totals, status, count);
    return out;
}

rf_async_status rf_async_status_read(int worker, const rf_tensor *status)
{
    const double *values = status->data;
    int64_t own = (int64_t)values[RF_PROGRESS_STEP_INDICES + worker];
    rf_async_status out = { (int64_t)values[RF_PROGRESS_SYNC_REQUESTS], own, own, own };
    for (size_t i = RF_PROGRESS_STEP_INDICES, count = rf_tensor_count(status); i < count; i++) {
        out.oldest_step = RF_MIN(out.oldest_step, (int64_t)values[i]);
        out.newest_step = RF_MAX(out.newest_step, (int64_t)values[i]);
    }
    return out;
}
