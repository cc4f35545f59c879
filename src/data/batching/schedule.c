#include "data/batching/schedule.h"

rf_span rf_span_share(rf_span span, int64_t index, int64_t shares)
{
    int64_t shortest = span.count / shares, longer = span.count % shares;
    span.start.first += index * shortest + RF_MIN(index, longer);
    span.count = shortest + (index < longer);
    return span;
}

static int64_t steps_in_batch(const rf_schedule *schedule, int64_t examples)
{
    return RF_MIN(examples, schedule->shares);
}

/* From example `first` to the end of its epoch. */
static int64_t steps_in_epoch(const rf_schedule *schedule, int64_t first)
{
    int64_t left = schedule->examples - first, size = schedule->batch_size;
    return left / size * steps_in_batch(schedule, size) + steps_in_batch(schedule, left % size);
}

rf_span rf_schedule_step(const rf_schedule *schedule, int64_t step)
{
    rf_position at = schedule->start;
    int64_t in_first_epoch = steps_in_epoch(schedule, at.first);
    if (step >= in_first_epoch) {
        int64_t per_epoch = steps_in_epoch(schedule, 0);
        at = (rf_position){ at.epoch + 1 + (step - in_first_epoch) / per_epoch, 0 };
        step = (step - in_first_epoch) % per_epoch;
    }
    int64_t per_batch = steps_in_batch(schedule, schedule->batch_size);
    at.first += step / per_batch * schedule->batch_size;
    rf_span batch = { at, RF_MIN(schedule->batch_size, schedule->examples - at.first) };
    return rf_span_share(batch, step % per_batch, schedule->shares);
}

int64_t rf_schedule_batch(const rf_schedule *schedule, int64_t step)
{
    rf_position start = schedule->start, at = rf_schedule_step(schedule, step).start;
    int64_t size = schedule->batch_size;
    if (at.epoch == start.epoch)
        return (at.first - start.first) / size;
    int64_t in_first_epoch = (schedule->examples - start.first - 1) / size + 1;
    int64_t per_epoch = (schedule->examples - 1) / size + 1;
    return in_first_epoch + (at.epoch - start.epoch - 1) * per_epoch + at.first / size;
}

int64_t rf_schedule_steps_until(const rf_schedule *schedule, int64_t epochs)
{
    if (epochs <= schedule->start.epoch)
        return 0;
    int64_t in_first_epoch = steps_in_epoch(schedule, schedule->start.first);
    int64_t per_epoch = steps_in_epoch(schedule, 0), later = epochs - schedule->start.epoch - 1;
    if (later > (INT64_MAX - in_first_epoch) / per_epoch)
        return INT64_MAX;
    return in_first_epoch + later * per_epoch;
}

int64_t rf_schedule_examples(const rf_schedule *schedule, int64_t steps)
{
    rf_position start = schedule->start, end = rf_schedule_step(schedule, steps).start;
    return (end.epoch - start.epoch) * schedule->examples + end.first - start.first;
}
