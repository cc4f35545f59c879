/* ONNX cannot take a string apart, so cutting uses ONNX Runtime's Tokenizer. All arithmetic is in
 * int64, whose sums and products wrap as unsigned ones do. */
#include "export/onnx/strings.h"

#include <string.h>
#include <utf8proc.h>
#include <zlib.h>

#define WORD_BYTES 8
#define MOST_CHARACTER_BYTES 4
#define END_OF_COMMON_PLANES 0x20000 /* below which even characters to come are known */
#define END_OF_UNICODE 0x110000
#define LONGEST_DECOMPOSITION 4 /* of the canonical ones */

const char *rf_onnx_number_names(rf_onnx_file *file, const char *strings, rf_names names,
                                 const int64_t *values, int64_t otherwise)
{
    const char *numbers = OP_WITH("LabelEncoder",
                                  RF_ATTRS(RF_ATTR_INTS("values_int64s", values, names.count),
                                           RF_ATTR_INT("default_int64", otherwise)),
                                  strings);
    rf_onnx_attach_strings(file, "keys_strings", names);
    return numbers;
}

const char *rf_onnx_match(rf_onnx_file *file, const char *strings, const char *pattern)
{
    return OP_WITH("RegexFullMatch", RF_ATTRS(RF_ATTR_STRING("pattern", pattern)), strings);
}

const char *rf_onnx_cut(rf_onnx_file *file, const char *strings, rf_names patterns)
{
    const char *parts = OP_WITH("Tokenizer",
                                RF_ATTRS(RF_ATTR_INT("mark", false), RF_ATTR_INT("mincharnum", 1),
                                         RF_ATTR_STRING("pad_value", "")),
                                strings);
    rf_onnx_attach_strings(file, "separators", patterns);
    return rf_onnx_declare_text(file, parts, RF_SHAPE(RF_UNKNOWN, RF_UNKNOWN));
}

/* ---- Composition ---- */

/* Whether NFC makes `code` of two characters, and which. */
static bool find_pair(utf8proc_int32_t code, utf8proc_int32_t pair[2])
{
    const utf8proc_option_t nfc = UTF8PROC_STABLE | UTF8PROC_COMPOSE;
    utf8proc_int32_t parts[LONGEST_DECOMPOSITION];
    const utf8proc_ssize_t count =
        utf8proc_decompose_char(code, parts, LONGEST_DECOMPOSITION, UTF8PROC_DECOMPOSE, NULL);
    if (count < 2 || count > LONGEST_DECOMPOSITION ||
        utf8proc_normalize_utf32(parts, count - 1, nfc) != 1)
        return false;
    pair[0] = parts[0];
    pair[1] = parts[1] = parts[count - 1];
    return utf8proc_normalize_utf32(parts, 2, nfc) == 1;
}

const char *rf_onnx_find_decomposed(rf_onnx_file *file, const char *strings, bool accents_only)
{
    RF_VECTOR(char) pairs = { 0 };
    bool whole = true;
    for (utf8proc_int32_t code = 1; whole && code < END_OF_COMMON_PLANES; code++) {
        /* Hangul's 11,172 syllables all start with one of the 399 pairs of two jamo. */
        const bool has_final_jamo = code >= 0xAC00 && code <= 0xD7A3 && (code - 0xAC00) % 28;
        utf8proc_int32_t pair[2];
        if (has_final_jamo || !find_pair(code, pair) || (accents_only && pair[1] > 0x33F))
            continue;
        utf8proc_uint8_t bytes[1 + 2 * MOST_CHARACTER_BYTES + 1] = { '|' };
        const utf8proc_ssize_t first = utf8proc_encode_char(pair[0], bytes + 1);
        utf8proc_encode_char(pair[1], bytes + 1 + first);
        for (const utf8proc_uint8_t *byte = bytes + !pairs.count; whole && *byte; byte++)
            whole = RF_PUSH(pairs, (char)*byte);
    }
    const char *pattern =
        whole ? rf_pool_format(&file->pool, "(?s).*(?:%.*s).*", (int)pairs.count, pairs.at) : NULL;
    free(pairs.at);
    rf_failure_keep(&file->failure, pattern ? RF_OK : RF_ERR_MEMORY);
    return pattern ? rf_onnx_match(file, strings, pattern) : "";
}

/* ---- Bytes ---- */

/* Gives each character's bytes as one number, with the first lowest. */
static const char *number_characters(rf_onnx_file *file, const char *characters)
{
    RF_VECTOR(const char *) texts = { 0 };
    RF_VECTOR(int64_t) numbers = { 0 };
    bool whole = RF_PUSH(texts, "") && RF_PUSH(numbers, 0);
    for (utf8proc_int32_t code = 1; whole && code < END_OF_UNICODE; code++) {
        const utf8proc_category_t category = utf8proc_category(code);
        const bool is_unused = category == UTF8PROC_CATEGORY_CN || category == UTF8PROC_CATEGORY_CO;
        if (category == UTF8PROC_CATEGORY_CS || (is_unused && code >= END_OF_COMMON_PLANES))
            continue;
        utf8proc_uint8_t bytes[MOST_CHARACTER_BYTES + 1] = { 0 };
        int64_t number = 0;
        for (utf8proc_ssize_t i = utf8proc_encode_char(code, bytes); i-- > 0;)
            number = number << 8 | bytes[i];
        const char *text = rf_pool_copy(&file->pool, bytes, sizeof bytes, 1);
        whole = text && RF_PUSH(texts, text) && RF_PUSH(numbers, number);
    }
    rf_failure_keep(&file->failure, whole ? RF_OK : RF_ERR_MEMORY);
    const char *out =
        whole ? rf_onnx_number_names(file, characters, (rf_names){ texts.at, texts.count },
                                     numbers.at, -1)
              : "";
    free(texts.at);
    free(numbers.at);
    return out;
}

static const char *count_rows(rf_onnx_file *file, const char *x)
{
    return OP_WITH("Shape", RF_ATTRS(RF_ATTR_INT("end", 1)), x);
}

static const char *count_true(rf_onnx_file *file, const char *flags, bool is_exclusive)
{
    return OP_WITH("CumSum", RF_ATTRS(RF_ATTR_INT("exclusive", is_exclusive)),
                   rf_onnx_cast_to(file, flags, RF_INT64), rf_onnx_scalar(file, RF_INT64, 1));
}

rf_onnx_spelling rf_onnx_spell(rf_onnx_file *file, const char *strings)
{
    static const char *const between_characters = "";
    const char *zero = INTS(0), *word = INTS(WORD_BYTES);
    const char *numbers =
        number_characters(file, rf_onnx_cut(file, strings, (rf_names){ &between_characters, 1 }));
    numbers = rf_onnx_refuse_if(file, OP("Less", numbers, zero),
                                "a name has a private or unassigned character", numbers);

    /* Four places for each character, of which the unused are zeros and then make way. */
    const char *shifted =
        OP("Div", OP("Unsqueeze", numbers, INTS(2)), INTS(1, 1 << 8, 1 << 16, 1 << 24));
    const char *spread = OP("Flatten", OP("BitwiseAnd", shifted, INTS(0xFF)));
    const char *places = count_true(file, OP("Greater", spread, zero), true);
    const char *last = OP("Reshape", OP("ReduceMax", places), INTS(1));
    const char *width = OP("Mul", OP("Div", OP("Add", last, word), word), word);
    const char *shape =
        OP_WITH("Concat", RF_ATTRS(RF_ATTR_INT("axis", 0)), count_rows(file, strings), width);
    return (rf_onnx_spelling){ strings, OP_WITH("ScatterElements",
                                                RF_ATTRS(RF_ATTR_INT("axis", 1),
                                                         RF_ATTR_STRING("reduction", "add")),
                                                OP("Expand", zero, shape), places, spread) };
}

static const char *take(rf_onnx_file *file, const char *x, int64_t index, int64_t axis)
{
    return OP_WITH("Gather", RF_ATTRS(RF_ATTR_INT("axis", axis)), x,
                   rf_onnx_scalar(file, RF_INT64, (double)index));
}

/* ---- CRC-32 ---- */

static const char *add_to_crc(rf_onnx_file *file, const char *crc, const char *byte)
{
    int64_t table[256];
    for (size_t i = 0; i < RF_LENGTH(table); i++)
        table[i] = get_crc_table()[i];
    const char *index = OP("BitwiseAnd", OP("BitwiseXor", crc, byte), INTS(0xFF));
    const char *entry = OP("Gather", rf_onnx_ints(file, table, RF_LENGTH(table)), index);
    return OP("Where", OP("Equal", byte, INTS(0)), crc,
              OP("BitwiseXor", entry, OP("Div", crc, INTS(256))));
}

const char *rf_onnx_crc32(rf_onnx_file *file, rf_onnx_spelling names)
{
    const char *ones = INTS(UINT32_MAX);
    const char *first = OP("Expand", ones, count_rows(file, names.bytes));
    return OP("BitwiseXor", rf_onnx_fold_columns(file, add_to_crc, first, names.bytes), ones);
}

/* ---- Keys ---- */

/* x ^ x >> bits, where zeros are shifted in. */
static const char *mix(rf_onnx_file *file, const char *x, int bits)
{
    const int64_t unit = INT64_C(1) << bits;
    const char *shifted = OP("Div", OP("BitwiseAnd", x, INTS(-unit)), INTS(unit));
    return OP("BitwiseXor", x, OP("BitwiseAnd", shifted, INTS((int64_t)(UINT64_MAX >> bits))));
}

/* rf_id_hash(). */
static const char *split_mix(rf_onnx_file *file, const char *x)
{
    x = mix(file, OP("Add", x, INTS((int64_t)0x9E3779B97F4A7C15U)), 30);
    x = mix(file, OP("Mul", x, INTS((int64_t)0xBF58476D1CE4E5B9U)), 27);
    return mix(file, OP("Mul", x, INTS((int64_t)0x94D049BB133111EBU)), 31);
}

static const char *add_to_hash(rf_onnx_file *file, const char *hash, const char *word)
{
    return OP("Where", OP("Equal", word, INTS(0)), hash,
              split_mix(file, OP("BitwiseXor", hash, word)));
}

static const char *hash_names(rf_onnx_file *file, const char *bytes)
{
    const char *by_word = OP("Reshape", bytes, INTS(0, -1, WORD_BYTES)), *words = INTS(0);
    for (int i = WORD_BYTES; i-- > 0;)
        words = OP("Add", OP("Mul", words, INTS(256)), take(file, by_word, i, 2));
    const char *length = take(file, count_true(file, OP("Greater", bytes, INTS(0)), false), -1, 1);
    return rf_onnx_fold_columns(file, add_to_hash, split_mix(file, length), words);
}

static const char *add_digit(rf_onnx_file *file, const char *number, const char *digit)
{
    return OP("Where", OP("Less", digit, INTS(0)), number,
              OP("Add", OP("Mul", number, INTS(10)), digit));
}

/* For strings that are integers. The sign, the point and the zeros that end a row come before '0'.
 */
static const char *read_integers(rf_onnx_file *file, const char *bytes)
{
    const char *zero = INTS(0), *points = count_true(file, OP("Equal", bytes, INTS('.')), false);
    const char *digits =
        OP("Where", OP("Equal", points, zero), OP("Sub", bytes, INTS('0')), INTS(-1));
    const char *magnitude =
        rf_onnx_fold_columns(file, add_digit, OP("Expand", zero, count_rows(file, bytes)), digits);
    return OP("Where", OP("Equal", take(file, bytes, 0, 1), INTS('-')), OP("Sub", zero, magnitude),
              magnitude);
}

/* A pattern for the numbers from 0 to `limit`, without leading zeros. NULL without memory. */
static const char *numbers_up_to(rf_pool *pool, const char *limit)
{
    const int length = (int)strlen(limit);
    const char *pattern = rf_pool_format(pool, "0|[1-9][0-9]{0,%d}|%s", length - 2, limit);
    for (int i = 0; pattern && i < length; i++) { /* those that first differ at digit i */
        const char lowest = i ? '0' : '1';
        if (limit[i] > lowest)
            pattern = rf_pool_format(pool, "%s|%.*s[%c-%c][0-9]{%d}", pattern, i, limit, lowest,
                                     limit[i] - 1, length - 1 - i);
    }
    return pattern;
}

const char *rf_onnx_keys(rf_onnx_file *file, rf_onnx_spelling names)
{
    /* As in rf_unsigned_key(), 2^63 and all from 2^64 - 2^32 on are names. */
    const char *positive = numbers_up_to(&file->pool, "18446744069414584319"),
               *negative = numbers_up_to(&file->pool, "9223372036854775808");
    const char *integer =
        positive && negative ? rf_pool_format(&file->pool, "(%s|-(%s))(\\.0+)?", positive, negative)
                             : NULL;
    rf_failure_keep(&file->failure, integer ? RF_OK : RF_ERR_MEMORY);
    const char *is_own_key = OP("Xor", rf_onnx_match(file, names.strings, integer),
                                rf_onnx_match(file, names.strings, "9223372036854775808"));
    return OP("Where", is_own_key, read_integers(file, names.bytes), hash_names(file, names.bytes));
}

const char *rf_onnx_find_rounded_keys(rf_onnx_file *file, const char *strings)
{
    const char *exact = numbers_up_to(&file->pool, "9007199254740991"); /* 2^53 - 1 */
    exact = exact ? rf_pool_format(&file->pool, "-?(%s)\\.0+", exact) : NULL;
    rf_failure_keep(&file->failure, exact ? RF_OK : RF_ERR_MEMORY);
    const char *floats = "-?([1-9][0-9]*\\.0+|[0-9]([.,][0-9]*)?[eE]\\+[0-9]+)";
    return OP("And", rf_onnx_match(file, strings, floats),
              OP("Not", rf_onnx_match(file, strings, exact)));
}
