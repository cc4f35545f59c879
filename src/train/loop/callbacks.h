/* The callbacks that a program has added to its trainer. */
#ifndef RF_TRAIN_LOOP_CALLBACKS_H
#define RF_TRAIN_LOOP_CALLBACKS_H

#include <locale.h>

#include "base/memory.h"
#include "rankflow/trainer.h"

typedef enum rf_event {
    RF_ON_BEGIN,
    RF_ON_STEP,
    RF_ON_EPOCH,
    RF_ON_END,
} rf_event;

/* Empty when zeroed. */
typedef struct rf_callback_list {
    RF_VECTOR(rf_callbacks) all;
    locale_t locale; /* the program's own, which they run in */
} rf_callback_list;

bool rf_callback_list_has(const rf_callback_list *list, rf_event event);
rf_status rf_callback_list_call(const rf_callback_list *list, rf_event event, rf_trainer *trainer);

#endif
