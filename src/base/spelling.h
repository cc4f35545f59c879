/* Finding the word that a user probably meant. */
#ifndef RF_BASE_SPELLING_H
#define RF_BASE_SPELLING_H

#include "base/status.h"

/* Set `word`, zero the rest, and offer every known word. */
typedef struct rf_nearest {
    const char *word;
    const char *best; /* the first of the nearest candidates, or NULL before any */
    size_t distance;  /* edits per thousand letters of both words */
} rf_nearest;

void rf_nearest_offer(rf_nearest *nearest, const char *candidate);

/* Whether the best is near enough to be a slip of the hand. */
bool rf_nearest_is_close(const rf_nearest *nearest);

/* Whether `word` is one of `words`, which are separated by spaces and may be NULL. */
bool rf_word_in(const char *word, const char *words);

#endif
