#include "device/routine.h"

#include <string.h>

#include "base/memory.h"

rf_status rf_precision_find(const char *name, rf_precision *out)
{
    static const char *const names[] = { RF_PRECISION_NAMES };
    for (size_t i = 0; i < RF_LENGTH(names); i++) {
        *out = (rf_precision)i;
        if (!name || strcmp(name, names[i]) == 0)
            return RF_OK;
    }
    return rf_error(RF_ERR_ARGUMENT, "the precision is \"%s\", expected float32, tf32 or bfloat16",
                    name);
}
