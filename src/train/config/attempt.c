#include "train/config/attempt.h"

#include <inttypes.h>
#include <stdlib.h>

rf_short_text rf_attempt_text(rf_attempt attempt)
{
    rf_short_text out;
    snprintf(out.text, sizeof out.text, "%016" PRIx64 ".%d", attempt.launcher, attempt.number);
    return out;
}

rf_attempt rf_attempt_parse(const char *text)
{
    char *rest = NULL;
    uint64_t launcher = strtoull(text, &rest, 16);
    if (*rest != '.')
        return (rf_attempt){ 0 };
    return (rf_attempt){ launcher, (int)strtol(rest + 1, NULL, 10) };
}
