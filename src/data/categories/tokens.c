#include "data/categories/tokens.h"

#include <string.h>
#include <utf8proc.h>

#include "data/categories/unicode.h"

#define BYTE_ORDER_MARK 0xFEFF
#define TYPOGRAPHIC_APOSTROPHE 0x2019

const char *const rf_token_kind_names[] = { "characters", "words", "bytes" };

/* ---- Characters ---- */

/* Of valid UTF-8. Gives its length. */
static size_t read_character(const char *text, int32_t *code)
{
    *code = (unsigned char)*text;
    return *code < 0x80 ? 1 : (size_t)utf8proc_iterate((const uint8_t *)text, -1, code);
}

static bool is_space(int32_t code)
{
    const utf8proc_category_t category = utf8proc_category(code);
    return category >= UTF8PROC_CATEGORY_ZS && category <= UTF8PROC_CATEGORY_CC;
}

/* Letters, marks, numbers, and connectors such as "_". */
static bool starts_word(const char *text)
{
    int32_t code;
    read_character(text, &code);
    const utf8proc_category_t category = utf8proc_category(code);
    return category >= UTF8PROC_CATEGORY_LU && category <= UTF8PROC_CATEGORY_PC;
}

/* ---- One spelling for each text ---- */

/* `out` has room for twice the text, since a letter's lower case may be longer. */
static void respell(const rf_input_spec *spec, const char *text, char *out)
{
    for (int32_t code; *text;) {
        text += read_character(text, &code);
        if (code == BYTE_ORDER_MARK || (code == '\r' && *text == '\n'))
            continue;
        if (code == '\r')
            code = '\n';
        if (code == TYPOGRAPHIC_APOSTROPHE && spec->tokens == RF_TOKENS_WORDS)
            code = '\'';
        out +=
            utf8proc_encode_char(spec->lowercase ? utf8proc_tolower(code) : code, (uint8_t *)out);
    }
}

static rf_status normalize(const rf_input_spec *spec, rf_tokens *t)
{
    char *composed = rf_is_ascii(t->text, t->length) ? t->text : rf_unicode_compose(t->text);
    if (!composed)
        return RF_ERR_FORMAT;
    char *respelt = rf_alloc(2 * strlen(composed) + 1, 1);
    if (respelt)
        respell(spec, composed, respelt);
    if (composed != t->text)
        free(composed);
    free(t->text);
    t->text = respelt;
    t->length = respelt ? strlen(respelt) : 0;
    return respelt ? RF_OK : RF_ERR_MEMORY;
}

rf_status rf_tokens_open(const rf_input_spec *spec, const char *text, size_t length, rf_tokens *t)
{
    *t = (rf_tokens){ spec->tokens, .text = rf_alloc(length + 1, 1), .length = length };
    if (!t->text)
        return RF_ERR_MEMORY;
    memcpy(t->text, text, length);
    if (t->kind != RF_TOKENS_BYTES)
        RF_TRY(normalize(spec, t));
    t->hidden = *t->text;
    return RF_OK;
}

void rf_tokens_close(rf_tokens *t)
{
    free(t->text);
}

/* ---- Cutting ---- */

static void name_byte(unsigned char byte, char name[3])
{
    static const char digits[] = "0123456789abcdef";
    name[0] = digits[byte >> 4];
    name[1] = digits[byte & 15];
    name[2] = '\0';
}

static void skip_spaces(rf_tokens *t)
{
    for (int32_t code; t->at < t->length;) {
        const size_t size = read_character(t->text + t->at, &code);
        if (!is_space(code))
            return;
        t->lines += code == '\n';
        t->at += size;
    }
}

/* An apostrophe within a word belongs to it. */
static size_t word_length(const char *text)
{
    int32_t code;
    size_t length = read_character(text, &code);
    if (starts_word(text))
        while (starts_word(text + length + (text[length] == '\'')))
            length += read_character(text + length, &code);
    return length;
}

const char *rf_tokens_next(rf_tokens *t)
{
    t->text[t->at] = t->hidden;
    t->lines += t->at && t->text[t->at - 1] == '\n';
    if (t->kind == RF_TOKENS_WORDS)
        skip_spaces(t);
    t->hidden = '\0';
    if (t->at == t->length)
        return NULL;
    const char *token = t->text + t->at;
    if (t->kind == RF_TOKENS_BYTES) {
        name_byte((unsigned char)t->text[t->at++], t->byte_name);
        token = t->byte_name;
    } else {
        t->at += t->kind == RF_TOKENS_WORDS ? word_length(token)
                                            : read_character(token, &(int32_t){ 0 });
    }
    t->hidden = t->text[t->at];
    t->text[t->at] = '\0';
    return token;
}

size_t rf_tokens_count(rf_tokens *t)
{
    rf_tokens ahead = *t;
    size_t count = 0;
    while (rf_tokens_next(&ahead))
        count++;
    return count;
}

/* An ASCII character never joins the one before it, except as a word or as the end of a line. */
size_t rf_tokens_settled(rf_token_kind kind, const char *text, size_t length)
{
    const unsigned char last = kind == RF_TOKENS_WORDS ? ' ' : 0x7F;
    while (length-- > 1)
        if ((unsigned char)text[length] <= last && memcmp(text + length - 1, "\r\n", 2) != 0)
            return length;
    return 0;
}

/* ---- Back to text ---- */

rf_status rf_tokens_list_bytes(rf_vocabulary *vocabulary)
{
    for (unsigned byte = 0; byte <= UINT8_MAX; byte++) {
        char name[3];
        name_byte((unsigned char)byte, name);
        RF_TRY(rf_vocabulary_add(vocabulary, name, NULL));
    }
    return RF_OK;
}

void rf_token_write(rf_token_kind kind, const char *token, FILE *stream)
{
    if (kind == RF_TOKENS_BYTES)
        fputc((int)strtol(token, NULL, 16), stream);
    else
        fprintf(stream, "%s%s", kind == RF_TOKENS_WORDS && !strchr(".,:;!?", *token) ? " " : "",
                token);
}
