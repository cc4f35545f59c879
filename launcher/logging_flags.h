/* The flags that set keys of the config's `logging` section. */
#ifndef RF_LAUNCHER_LOGGING_FLAGS_H
#define RF_LAUNCHER_LOGGING_FLAGS_H

#include "command.h"

extern const flag logging_flags[];

#endif
