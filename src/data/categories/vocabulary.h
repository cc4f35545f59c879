/* A numbered list of distinct names. Empty when zeroed. */
#ifndef RF_DATA_VOCABULARY_H
#define RF_DATA_VOCABULARY_H

#include "base/map.h"
#include "base/memory.h"

typedef struct rf_vocabulary {
    RF_VECTOR(const char *) names;
    rf_map numbers;
    rf_pool pool;
} rf_vocabulary;

void rf_vocabulary_release(rf_vocabulary *vocabulary);

/* -1 if it is not there. */
int64_t rf_vocabulary_find(const rf_vocabulary *vocabulary, const char *name);

/* Appends a copy of a name that is new. Gives its number either way, unless `number` is NULL. */
rf_status rf_vocabulary_add(rf_vocabulary *vocabulary, const char *name, int64_t *number);

/* One name a line, in which "\n" stands for a line break and "\\" for a backslash. */
rf_status rf_vocabulary_format(const rf_vocabulary *vocabulary, rf_pool *pool, const char **out);
rf_status rf_vocabulary_parse(const char *text, rf_vocabulary *vocabulary);

/* The CRC-32 of the name, modulo `buckets`. Models depend on it, so it never changes. */
int64_t rf_name_bucket(const char *name, int64_t buckets);

#endif
