/* The hook of the training loop, and what a callback can learn and do. */
#include <string.h>

#include "train/loop/trainer.h"

rf_status rf_trainer_listen(rf_trainer *t, const rf_callbacks *callbacks)
{
    return RF_PUSH(t->callbacks, *callbacks) ? RF_OK : RF_ERR_MEMORY;
}

rf_status rf_trainer_add_callbacks(rf_trainer *trainer, const rf_callbacks *callbacks)
{
    RF_REQUIRE(trainer);
    RF_REQUIRE(callbacks);
    if (trainer->has_run)
        return rf_error(RF_ERR_STATE, "add callbacks before rf_trainer_run()");
    rf_callbacks chosen;
    RF_TRY(rf_options_read(callbacks, &chosen, sizeof chosen));
    trainer->meets_after_steps |= chosen.on_step != NULL;
    trainer->meets_after_epochs |= chosen.on_epoch != NULL;
    return rf_trainer_listen(trainer, &chosen);
}

rf_status rf_trainer_notify(rf_trainer *t, rf_event event)
{
    for (size_t i = 0; i < t->callbacks.count; i++) {
        const rf_callbacks *c = &t->callbacks.at[i];
        rf_callback *const by_event[] = { c->on_begin, c->on_step, c->on_epoch, c->on_end };
        if (!by_event[event])
            continue;
        locale_t ours = i < t->n_own_callbacks ? (locale_t)0 : uselocale(t->callers_locale);
        rf_status status = by_event[event](t, c->context);
        if (ours)
            uselocale(ours);
        RF_TRY(status);
    }
    return RF_OK;
}

int64_t rf_trainer_epoch_after(const rf_trainer *t, int64_t steps)
{
    rf_position next = rf_schedule_step(&t->schedule, steps).start;
    return next.epoch + (next.first > 0);
}

int64_t rf_trainer_step(const rf_trainer *trainer)
{
    return trainer ? trainer->earlier_steps + trainer->step : 0;
}

int64_t rf_trainer_epoch(const rf_trainer *trainer)
{
    return trainer ? rf_trainer_epoch_after(trainer, trainer->step) : 0;
}

rf_scores rf_trainer_scores(const rf_trainer *t)
{
    return rf_scores_from(t->config->metrics, &t->epoch_totals,
                          t->is_evaluated ? &t->validation : NULL);
}

rf_status rf_trainer_metric(const rf_trainer *trainer, const char *name, double *out)
{
    RF_REQUIRE(trainer);
    RF_REQUIRE(name);
    RF_REQUIRE(out);
    const rf_scores scores = rf_trainer_scores(trainer);
    char names[RF_LENGTH(scores.at) * (sizeof scores.at->name + 2)] = "none", *end = names;
    for (size_t i = 0; i < scores.count; i++) {
        if (strcmp(scores.at[i].name, name) == 0) {
            *out = scores.at[i].value;
            return RF_OK;
        }
        end += sprintf(end, "%s%s", i ? ", " : "", scores.at[i].name);
    }
    return rf_error(RF_ERR_NOT_FOUND, "there is no metric \"%.80s\" now, only %s", name, names);
}

void rf_trainer_stop(rf_trainer *trainer)
{
    if (trainer)
        trainer->asked_to_finish = true;
}

bool rf_trainer_is_finished(const rf_trainer *trainer)
{
    return trainer && trainer->outcome != RF_RUN_UNFINISHED;
}
