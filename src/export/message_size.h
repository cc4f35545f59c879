#ifndef RF_EXPORT_MESSAGE_SIZE_H
#define RF_EXPORT_MESSAGE_SIZE_H

#include "base/status.h"

/* Refuses a message that protobuf's readers would. */
rf_status rf_check_message_size(size_t bytes);

#endif
