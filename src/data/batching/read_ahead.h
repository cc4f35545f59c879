/* A thread that does one task at a time in the background. */
#ifndef RF_DATA_READ_AHEAD_H
#define RF_DATA_READ_AHEAD_H

#include "base/status.h"

typedef struct rf_read_ahead rf_read_ahead;

rf_status rf_read_ahead_create(rf_status (*read)(void *context), void *context,
                               rf_read_ahead **out);
void rf_read_ahead_destroy(rf_read_ahead *ahead);

/* The context is the thread's from a start to the wait that follows it. */
void rf_read_ahead_start(rf_read_ahead *ahead);

/* Whether a read was started since the last wait, and succeeded. */
bool rf_read_ahead_wait(rf_read_ahead *ahead);

#endif
