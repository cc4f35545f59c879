/* The key that a cell of a `type: key` input stands for. Models depend on it, so it never changes.
 */
#ifndef RF_DATA_KEYS_H
#define RF_DATA_KEYS_H

#include "base/status.h"

/* A plainly written int64 is its own key, also with ".0" after it, and a larger uint64 has
 * rf_unsigned_key(). Any other name's key is its hash. Refuses an integer that has lost digits by
 * being a float. */
rf_status rf_name_key(const char *name, int64_t *out);

/* The int64 with the same bits, unless that is INT64_MIN or from -2^32 to -1. Data has those, and
 * their unsigned twins, as markers and small ids, so the twins are hashed as names are. */
int64_t rf_unsigned_key(uint64_t id);

#endif
