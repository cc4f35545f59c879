/* Writing users' text and numbers for people and for other programs. */
#ifndef RF_BASE_TEXT_H
#define RF_BASE_TEXT_H

#include <stdio.h>

#include "base/status.h"

/* Returned by value, so that it can be an argument of printf: rf_bytes_text(n).text. */
typedef struct rf_short_text {
    char text[192];
} rf_short_text;

/* "512 B", "2.6 MiB". */
rf_short_text rf_bytes_text(size_t bytes);

/* The length of the well-formed multi-byte UTF-8 sequence that starts `text`, or 0. */
size_t rf_utf8_length(const char *text);

/* For a terminal: control characters other than a newline are shown as \xNN. */
void rf_write_plain_text(FILE *stream, const char *text);

/* Writes "rankflow: ", the plain text and a newline to stderr at once, so ranks do not interleave.
 */
void rf_report(const char *format, ...) RF_PRINTF(1, 2);

typedef struct rf_kept_reports {
    char text[4 * RF_MESSAGE_SIZE]; /* a line for each, as far as they fit */
} rf_kept_reports;

/* Appends this thread's reports to `kept` from now on. NULL sends them to stderr again. */
void rf_reports_keep(rf_kept_reports *kept);
bool rf_reports_are_kept(void);

#endif
