/* A text file, compressed or not, as UTF-8: a window that moves through it, or all of it. */
#ifndef RF_DATA_CSV_TEXT_FILE_H
#define RF_DATA_CSV_TEXT_FILE_H

#include "data/formats/stream.h"

#define RF_TEXT_MAX_LINE ((size_t)16 << 20) /* in bytes of UTF-8 */
#define RF_TEXT_PADDING 8 /* bytes that may be read after the end, by a word at a time */

/* Its users only read the fields. The window has whole lines, and no NUL but the one at `end`. */
typedef struct rf_text_file {
    rf_stream *stream;
    char *start, *end;
    bool is_last; /* the window reaches the end of the file */

    bool ignores_lines; /* its user may set this: lines of any length, which the window may cut */

    char hidden; /* the byte that belongs at `end` */
    struct rf_text_decoder *decoder;
} rf_text_file;

/* `encoding` is a name that iconv knows, or NULL for UTF-8. The window is empty at first. Borrows
 * the stream. Close the file even after a failure. */
rf_status rf_text_file_open(rf_stream *stream, const char *encoding, rf_text_file *file);
void rf_text_file_close(rf_text_file *file);

/* Drops the text before `from`, which starts line `line`, and reads at least `bytes` more. */
rf_status rf_text_file_advance(rf_text_file *file, const char *from, size_t line, size_t bytes);

/* Ends the window at the start of an earlier line. The rest comes back with the next advance. */
void rf_text_file_hide(rf_text_file *file, const char *from);

/* Whether a line surely starts here, which is not the window's start. */
static inline bool rf_text_starts_line(const char *at)
{
    return at[-1] == '\n' || (at[-1] == '\r' && *at && *at != '\r' && *at != '\n');
}

/* All of a file. Release *text with free(), even after a failure. */
rf_status rf_text_file_read(const char *path, const char *encoding, char **text);

#endif
