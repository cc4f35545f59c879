/* The letters of UTF-8 text. */
#ifndef RF_DATA_CSV_UNICODE_H
#define RF_DATA_CSV_UNICODE_H

#include <stdint.h>

/* Returns the next code point and steps over it, unless it is the NUL at the end. */
uint32_t rf_take_letter(const char **text);

/* These two make spellings of a name equal. Each works in place and returns `text`, even NULL. */

/* Lowers the capitals of the Latin, Greek and Cyrillic alphabets. */
char *rf_fold_case(char *text);

/* Joins the usual letters of those alphabets with the accents that follow them, as Unicode's form
 * NFC does. Text that has passed through macOS may have them apart. */
char *rf_join_accents(char *text);

#endif
