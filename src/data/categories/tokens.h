/* Cutting a text into tokens, and putting tokens together again. A token is a name in its input's
 * vocabulary. Models depend on these rules, so they never change. docs/text.md has them. */
#ifndef RF_DATA_TOKENS_H
#define RF_DATA_TOKENS_H

#include "data/values.h"

/* Id 0 of a language model, which must be able to score it. No text has this token. */
#define RF_UNKNOWN_TOKEN "[UNK]"

/* As configs spell them, from RF_TOKENS_CHARACTERS on. */
extern const char *const rf_token_kind_names[RF_TOKENS_BYTES];

typedef struct rf_tokens {
    rf_token_kind kind;
    size_t lines; /* that have ended before the latest token */

    char *text;
    size_t length, at;
    char hidden; /* the byte that belongs at `at`, where the latest token's NUL is */
    char byte_name[3];
} rf_tokens;

/* Copies the text, which must be UTF-8 unless the tokens are bytes. Close it even after a failure.
 */
rf_status rf_tokens_open(const rf_input_spec *spec, const char *text, size_t length,
                         rf_tokens *tokens);
void rf_tokens_close(rf_tokens *tokens);

/* NULL after the last. It lasts until the next call. */
const char *rf_tokens_next(rf_tokens *tokens);

/* Of those that are left. */
size_t rf_tokens_count(rf_tokens *tokens);

/* How much of the start of a longer text has the same tokens, whatever follows. */
size_t rf_tokens_settled(rf_token_kind kind, const char *text, size_t length);

/* Adds the names of all 256 bytes, in order. */
rf_status rf_tokens_list_bytes(rf_vocabulary *vocabulary);

/* Writes a token as it would follow others in a text. */
void rf_token_write(rf_token_kind kind, const char *token, FILE *stream);

#endif
