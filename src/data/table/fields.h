/* For formats in which each row names its own fields. A row that lacks one has a gap there. */
#ifndef RF_DATA_TABLE_FIELDS_H
#define RF_DATA_TABLE_FIELDS_H

#include <stdatomic.h>

#include "data/table/writer.h"

/* Some names, to show in a message. Empty when zeroed. */
typedef struct rf_name_listing {
    char text[512];
    size_t count;
} rf_name_listing;

void rf_name_listing_add(rf_name_listing *listing, const char *name, size_t length);

/* Of the current file. Release `is_present` with free(). */
typedef struct rf_fields {
    atomic_bool *is_present; /* for each column: in any row */
    rf_name_listing first;   /* the fields of the first row */
} rf_fields;

rf_status rf_fields_add_absent(const rf_fields *fields, rf_piece *piece, size_t column, size_t line,
                               size_t index);

static inline void rf_fields_note(rf_fields *fields, size_t column)
{
    if (!atomic_load_explicit(&fields->is_present[column], memory_order_relaxed))
        atomic_store_explicit(&fields->is_present[column], true, memory_order_relaxed);
}

/* Refuses a column that no row has, since a fill would hide a misspelt name. */
rf_status rf_fields_check(const rf_fields *fields, const rf_table_writer *writer);

#endif
