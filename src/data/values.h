/* What an input is, and its values while they are being collected. */
#ifndef RF_DATA_VALUES_H
#define RF_DATA_VALUES_H

#include "data/array.h"
#include "data/place.h"
#include "data/vocabulary.h"

typedef enum rf_input_type {
    RF_INPUT_NUMBER,   /* from a table, float32 */
    RF_INPUT_INTEGER,  /* from a table, int64 */
    RF_INPUT_CATEGORY, /* int64: the name's place in a vocabulary */
    RF_INPUT_HASH,     /* int64: the name's bucket */
    RF_INPUT_KEY,      /* int64: see keys.h */
} rf_input_type;

typedef struct rf_input_spec {
    const char *name;
    rf_input_type type;
    rf_names columns; /* of a table; with none, the column of its own name */
    const char *fill; /* for a missing cell; or NULL */
    bool fills_means; /* rather than `fill`: numbers are NaN until rf_values_fill() */
    int64_t buckets;
    rf_names vocabulary; /* with none, the training examples' names in sorted order */
    bool is_target;      /* which keeps no id for names outside the vocabulary */
    bool is_amount;      /* a layer casts it to float32, even if it is read as integers */
    bool is_kept;        /* no input, but a category whose cells predict copies as they are */
} rf_input_spec;

static inline bool rf_input_has_names(const rf_input_spec *spec)
{
    return spec->type == RF_INPUT_CATEGORY || spec->type == RF_INPUT_HASH ||
           spec->type == RF_INPUT_KEY;
}

static inline rf_names rf_input_columns(const rf_input_spec *spec)
{
    return spec->columns.count ? spec->columns : (rf_names){ &spec->name, 1 };
}

/* Where a category's name first came up. Its line is 0 outside a table. */
typedef struct rf_sighting {
    rf_place place;
    const char *column;
    bool is_written; /* somewhere in the data, and is not only the fill of its gaps */
} rf_sighting;

/* Puts the place before this thread's message. */
rf_status rf_sighting_locate(rf_status status, rf_sighting where);

/* The distinct names that a vocabulary lacks. */
typedef struct rf_unseen {
    size_t count;
    const char *first;
    rf_sighting where;
} rf_unseen;

/* Set `spec`, and zero the rest. */
typedef struct rf_values {
    const rf_input_spec *spec;
    rf_tensor all;   /* its data comes from malloc() */
    size_t capacity; /* in rows */

    /* A category's values are numbers in `seen` until they are numbered for good. */
    rf_vocabulary seen;
    RF_VECTOR(rf_sighting) sightings;
} rf_values;

void rf_values_release(rf_values *values);

/* The value for a name, in any of its spellings. NULL is a gap, for which
 * the input must have a fill. */
rf_status rf_values_encode(rf_values *values, const char *name, rf_sighting sighting, int64_t *out);

/* Adds the names that are in those rows, in the order of their bytes. */
rf_status rf_values_learn(const rf_values *values, const int64_t *rows, int64_t count,
                          rf_vocabulary *vocabulary);

/* The first name is copied into `pool`. */
rf_status rf_values_find_unseen(const rf_values *values, const rf_vocabulary *vocabulary,
                                rf_pool *pool, rf_unseen *out);

/* Refuses a feature whose names are all unknown: they are most likely spelt in another way, or from
 * the wrong column. */
rf_status rf_values_check_known(const rf_values *values, const rf_vocabulary *vocabulary);

/* Gives a category its ids. A feature's start at 1, and other names get 0. */
rf_status rf_values_number(rf_values *values, const rf_vocabulary *vocabulary);

/* Of each column's numbers in those rows, apart from the missing ones. */
rf_status rf_values_average(const rf_values *values, const int64_t *rows, int64_t count,
                            float *means);
void rf_values_fill(rf_values *values, const float *means);

#endif
