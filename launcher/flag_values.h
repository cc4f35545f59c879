/* Checked values of flags that stand for no config key. If the flag was not given, these leave *out
 * as it is. */
#ifndef RF_LAUNCHER_FLAG_VALUES_H
#define RF_LAUNCHER_FLAG_VALUES_H

#include "command.h"
#include "data/names.h"

/* flag_values(), as the library takes them. */
rf_names flag_names(const arguments *args, const char *name);

rf_status flag_number(const arguments *args, const char *name, double min, double max, double *out);
rf_status flag_count(const arguments *args, const char *name, size_t min, size_t max, size_t *out);

/* A value such as 4096, 64K or 1.5MiB. K, M and G are powers of 1024. */
rf_status flag_parse_bytes(const char *name, const char *value, size_t min, size_t max,
                           size_t *out);

#endif
