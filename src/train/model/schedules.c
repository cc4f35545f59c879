#include "train/model/schedules.h"

#include <math.h>

#include "data/batching/schedule.h"

#define MAX_BOUNDARIES 100

/* Each length has a key in steps and one in epochs, of which a config may give either. */
typedef struct {
    const char *steps, *epochs;
} length_keys;

static const length_keys warmup = { "warmup_steps", "warmup_epochs" };
static const length_keys decay = { "decay_steps", "decay_epochs" };
static const length_keys boundaries = { "boundaries", "boundary_epochs" };

#define STEPS rf_check_integer, RF_FROM(1)
#define EPOCHS rf_check_number, RF_FROM(0), .above_min = true
#define DECAY_RATE(...) "decay_rate", rf_check_number, __VA_ARGS__, .max = 1, .above_min = true
#define LIST_OF(item) rf_check_list, .min = 1, .max = MAX_BOUNDARIES, .table = &(item)

static const rf_key common_keys[] = {
    { "warmup_steps", rf_check_integer, RF_FROM(0) },
    { "warmup_epochs", rf_check_number, RF_FROM(0) },
    { 0 },
};

static const rf_key a_step = { .check = STEPS }, an_epoch = { .check = EPOCHS };

static const rf_key step_keys[] = {
    { "boundaries", LIST_OF(a_step) },
    { "boundary_epochs", LIST_OF(an_epoch) },
    { DECAY_RATE("0.1") },
    { 0 },
};

static const rf_key exponential_keys[] = {
    { "decay_steps", STEPS },
    { "decay_epochs", EPOCHS },
    { DECAY_RATE(.required = true) },
    { "staircase", rf_check_bool, .fallback = "false" },
    { 0 },
};

static const rf_key cosine_keys[] = {
    { "decay_steps", STEPS },
    { "decay_epochs", EPOCHS },
    { "alpha", rf_check_number, "0", .max = 1 },
    { 0 },
};

static const rf_variant types[] = {
    [RF_DECAY_NONE] = { "constant", NULL },
    [RF_DECAY_STEP] = { "step", step_keys },
    [RF_DECAY_EXPONENTIAL] = { "exponential", exponential_keys },
    [RF_DECAY_COSINE] = { "cosine", cosine_keys },
};

static const rf_setting *find_length(const rf_setting *schedule, length_keys keys)
{
    const rf_setting *steps = rf_setting_get(schedule, keys.steps);
    return steps ? steps : rf_setting_get(schedule, keys.epochs);
}

rf_status rf_check_rate_schedule(rf_pool *pool, const rf_key *key, rf_setting *value)
{
    (void)key;
    static const rf_choices choices = { RF_ROWS(types), .tag = "type", .common_keys = common_keys };
    RF_TRY(rf_check_variant(pool, &(rf_key){ .table = &choices }, value));
    const length_keys lengths[] = { warmup, decay, boundaries };
    for (const length_keys *keys = lengths; keys < lengths + RF_LENGTH(lengths); keys++)
        if (rf_setting_get(value, keys->steps) && rf_setting_get(value, keys->epochs))
            return RF_SETTING_ERROR(value, "%s has both %s and %s; keep one",
                                    rf_setting_path(value).text, keys->steps, keys->epochs);
    if (value->row == &types[RF_DECAY_STEP] && !find_length(value, boundaries))
        return RF_SETTING_ERROR(value, "%s needs the key \"%s\" or \"%s\"",
                                rf_setting_path(value).text, boundaries.steps, boundaries.epochs);
    return RF_OK;
}

/* A config's schedule, with what turns its epochs into steps. */
typedef struct {
    const rf_setting *settings;
    int64_t steps_per_epoch;
} timetable;

/* `value` is the length under `keys`, or one of its items. */
static int64_t in_steps(const timetable *t, length_keys keys, const rf_setting *value)
{
    if (rf_setting_get(t->settings, keys.steps))
        return value->integer;
    return llround(fmin(value->number * (double)t->steps_per_epoch, 0x1p62));
}

static int64_t length_or(const timetable *t, length_keys keys, int64_t fallback)
{
    const rf_setting *length = find_length(t->settings, keys);
    return length ? in_steps(t, keys, length) : fallback;
}

static double number_at(const rf_setting *map, const char *key)
{
    return rf_setting_get(map, key) ? rf_setting_get(map, key)->number : 0;
}

/* In a run that continues another, a schedule in steps goes on where it was. One that is measured
 * by the run's data or length starts again. */
static rf_value step_of(rf_graph *g, const timetable *t, const rf_config *config)
{
    const rf_variant *type = t->settings->row;
    bool by_run = (type == &types[RF_DECAY_EXPONENTIAL] || type == &types[RF_DECAY_COSINE]) &&
                  !rf_setting_get(t->settings, decay.steps);
    by_run |= rf_setting_get(t->settings, warmup.epochs) ||
              rf_setting_get(t->settings, boundaries.epochs);
    rf_value step = rf_global_step(g);
    return by_run && config->first_step
               ? rf_subtract(g, step, rf_scalar(g, RF_INT64, (double)config->first_step))
               : step;
}

rf_value rf_rate_from(rf_graph *g, const rf_config *config, const rf_setting *schedule, double rate,
                      int64_t examples)
{
    const rf_schedule run = { examples, config->batch_size,
                              .shares = config->async ? config->workers : 1 };
    const timetable t = { schedule, rf_schedule_steps_until(&run, 1) };
    int64_t run_steps = RF_MIN(rf_schedule_steps_until(&run, config->epochs), config->steps);
    int64_t warmup_steps = length_or(&t, warmup, 0);
    int64_t decay_steps = length_or(&t, decay, run_steps - warmup_steps);

    int64_t steps[MAX_BOUNDARIES];
    size_t count = 0;
    const rf_setting *list = find_length(t.settings, boundaries);
    for (const rf_setting *item = list ? list->first : NULL; item; item = item->next)
        steps[count++] = in_steps(&t, boundaries, item);

    return rf_scheduled_rate(
        g, rate, step_of(g, &t, config),
        RF_OPTIONS(rf_rate_options, .warmup_steps = warmup_steps,
                   .decay = (rf_decay)((const rf_variant *)t.settings->row - types),
                   .decay_steps = RF_MAX(decay_steps, 1),
                   .decay_rate = number_at(t.settings, "decay_rate"),
                   .alpha = number_at(t.settings, "alpha"), .boundaries = steps,
                   .n_boundaries = count, .staircase = number_at(t.settings, "staircase") > 0));
}
