#include "train/config/score_names.h"

#include <ctype.h>
#include <string.h>

rf_status rf_check_score_name(rf_pool *pool, const rf_key *key, rf_setting *value)
{
    char *name = rf_pool_format(pool, "%s", value->text);
    if (!name)
        return RF_ERR_MEMORY;
    for (char *c = name; *c; c++)
        *c = (char)tolower((unsigned char)*c);
    value->text = name;
    return rf_check_text(pool, key, value);
}

const char *rf_score_validates(const char *name)
{
    size_t length = strlen(RF_VALIDATION_PREFIX);
    return strncmp(name, RF_VALIDATION_PREFIX, length) == 0 ? name + length : NULL;
}
