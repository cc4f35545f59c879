/* Settings from outside a config's file, such as the command line's. */
#ifndef RF_TRAIN_JOB_OVERRIDES_H
#define RF_TRAIN_JOB_OVERRIDES_H

#include <stddef.h>

typedef struct rf_override {
    const char *origin; /* what the user typed, for messages */
    const char *key;    /* dotted */
    const char *value;  /* YAML */
} rf_override;

/* They apply in order. It owns nothing. */
typedef struct rf_overrides {
    const rf_override *at;
    size_t count;
} rf_overrides;

/* The section of a config that takes this key, or NULL. */
const char *rf_config_section_taking(const char *key);

#endif
