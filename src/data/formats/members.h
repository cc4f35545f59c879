/* Which member of a zip archive is meant. NumPy's .npz is an archive of .npy files. */
#ifndef RF_DATA_FORMATS_MEMBERS_H
#define RF_DATA_FORMATS_MEMBERS_H

#include "data/names.h"

typedef struct rf_member_choice {
    const char *path;
    const char *name;         /* of FILE:NAME, or NULL */
    const char *default_name; /* the input's, or NULL */
} rf_member_choice;

/* The members that may hold data, without the ending .npy. */
rf_status rf_member_names(rf_names members, rf_pool *pool, rf_names *out);

/* Picks the member of that name, or else the only one. *by_name tells which.
 *
 * Errors: RF_ERR_NOT_FOUND; RF_ERR_FORMAT for a spreadsheet or the like. */
rf_status rf_member_choose(rf_names members, rf_member_choice choice, rf_pool *pool, size_t *index,
                           bool *by_name);

/* Returns RF_ERR_NOT_FOUND, with a message that lists what the file has. `kind` is "array" or the
 * like, and `name` may be NULL. */
rf_status rf_member_refuse(const char *path, const char *kind, const char *name, rf_names present);

#endif
