/* A text file, compressed or not, as UTF-8 in memory. */
#ifndef RF_DATA_CSV_TEXT_FILE_H
#define RF_DATA_CSV_TEXT_FILE_H

#include "base/status.h"

#define RF_TEXT_MAX_LINE ((size_t)16 << 20) /* in bytes of UTF-8 */
#define RF_TEXT_PADDING 8 /* bytes that may be read after the end, by a word at a time */

/* `encoding` is a name that iconv knows, or NULL for UTF-8. The text has no NUL but the one that
 * follows it. Release *text with free(), even after a failure. */
rf_status rf_text_file_read(const char *path, const char *encoding, char **text);

#endif
