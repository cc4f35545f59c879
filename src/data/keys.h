/* The key that a cell of a `type: key` input stands for. Models depend on it, so it never changes.
 */
#ifndef RF_DATA_KEYS_H
#define RF_DATA_KEYS_H

#include "base/status.h"

/* A plainly written integer of 64 bits, signed or not, is its own key, also with ".0" after it. Any
 * other name's key is its hash. Refuses an integer that has lost digits by being a float. */
rf_status rf_name_key(const char *name, int64_t *out);

#endif
