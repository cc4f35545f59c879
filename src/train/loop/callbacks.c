#include "train/loop/callbacks.h"

static rf_callback *callback_for(const rf_callbacks *c, rf_event event)
{
    rf_callback *const by_event[] = { c->on_begin, c->on_step, c->on_epoch, c->on_end };
    return by_event[event];
}

bool rf_callback_list_has(const rf_callback_list *list, rf_event event)
{
    for (size_t i = 0; i < list->all.count; i++)
        if (callback_for(&list->all.at[i], event))
            return true;
    return false;
}

rf_status rf_callback_list_call(const rf_callback_list *list, rf_event event, rf_trainer *trainer)
{
    for (size_t i = 0; i < list->all.count; i++) {
        rf_callback *callback = callback_for(&list->all.at[i], event);
        if (!callback)
            continue;
        locale_t ours = uselocale(list->locale);
        rf_status status = callback(trainer, list->all.at[i].context);
        uselocale(ours);
        RF_TRY(status);
    }
    return RF_OK;
}
