#include "import/tensorflow/files/text_format.h"

#include <ctype.h>
#include <endian.h>
#include <errno.h>
#include <locale.h>
#include <string.h>

#include "base/memory.h"
#include "base/spelling.h"
#include "import/tensorflow/files/saved_model.pb-c.h"

#define MAX_DEPTH 100
#define LENGTH_BYTES 5      /* every length is padded to these, and filled in once it is known */
#define UNUSED_FIELD 18999u /* stands for any that graphdef.proto leaves out */
#define BYTE_ORDER_MARK "\xef\xbb\xbf"

typedef struct {
    const char *at, *end;
    RF_VECTOR(uint8_t) out;
    int depth;
} parser;

typedef struct {
    char text[128];
} word;

/* In the messages that say what is computed, a field that TensorFlow lacks is a slip. */
static bool may_have(const ProtobufCMessageDescriptor *type, const char *field)
{
    static const struct {
        const ProtobufCMessageDescriptor *type;
        const char *unused;
    } strict[] = {
        { &rf_pb__graph_def__descriptor, "version debug_info" },
        { &rf_pb__node_def__descriptor, "experimental_debug_info experimental_type" },
        { &rf_pb__attr_entry__descriptor, "" },
        { &rf_pb__attr_value__descriptor, "" },
        { &rf_pb__attr_list__descriptor, "f b tensor" },
        { &rf_pb__shape__descriptor, "" },
        { &rf_pb__dim__descriptor, "name" },
        { &rf_pb__tensor__descriptor,
          "version_number resource_handle_val variant_val uint32_val uint64_val float8_val" },
    };
    for (size_t i = 0; i < RF_LENGTH(strict); i++)
        if (strict[i].type == type)
            return rf_word_in(field, strict[i].unused);
    return true;
}

/* ---- Reading ---- */

/* The next character that is no space or comment, or NUL at the end. */
static char peek(parser *p)
{
    for (bool in_comment = false; p->at < p->end; p->at++) {
        in_comment = *p->at == '#' || (in_comment && *p->at != '\n');
        if (!in_comment && !isspace((unsigned char)*p->at))
            return *p->at;
    }
    return '\0';
}

static bool take(parser *p, char c)
{
    bool is_next = peek(p) == c;
    p->at += is_next;
    return is_next;
}

static rf_status expected(parser *p, const char *what)
{
    peek(p);
    return rf_error(RF_ERR_FORMAT, "%sexpected %s", p->at == p->end ? "the text ends early; " : "",
                    what);
}

/* A name or a number. */
static bool take_word(parser *p, word *out)
{
    size_t length = 0;
    for (peek(p); p->at < p->end && length + 1 < sizeof out->text; p->at++) {
        if (!isalnum((unsigned char)*p->at) && !(*p->at && strchr("_.+-", *p->at)))
            break;
        out->text[length++] = *p->at;
    }
    out->text[length] = '\0';
    return length && length + 1 < sizeof out->text;
}

/* ---- Writing ---- */

static rf_status put(parser *p, const void *bytes, size_t size)
{
    if (!rf_reserve(&p->out.at, &p->out.capacity, p->out.count + size, 1))
        return RF_ERR_MEMORY;
    memcpy(p->out.at + p->out.count, bytes, size);
    p->out.count += size;
    return RF_OK;
}

static rf_status put_varint(parser *p, uint64_t number)
{
    uint8_t bytes[10];
    size_t size = 0;
    for (; number >= 0x80; number >>= 7)
        bytes[size++] = (uint8_t)(number | 0x80);
    bytes[size++] = (uint8_t)number;
    return put(p, bytes, size);
}

static rf_status put_tag(parser *p, uint32_t field, ProtobufCWireType wire)
{
    return put_varint(p, (uint64_t)field << 3 | wire);
}

static rf_status begin_bytes(parser *p, uint32_t field, size_t *start)
{
    RF_TRY(put_tag(p, field, PROTOBUF_C_WIRE_TYPE_LENGTH_PREFIXED));
    *start = p->out.count + LENGTH_BYTES;
    return put(p, (uint8_t[LENGTH_BYTES]){ 0 }, LENGTH_BYTES);
}

static void end_bytes(parser *p, size_t start)
{
    size_t length = p->out.count - start;
    for (size_t i = 0; i < LENGTH_BYTES; i++, length >>= 7)
        p->out.at[start - LENGTH_BYTES + i] =
            (uint8_t)((length & 0x7f) | (i + 1 < LENGTH_BYTES ? 0x80 : 0));
}

/* ---- Values. `field` is NULL for one that is only to be passed over. ---- */

static bool take_digits(parser *p, unsigned base, int most, uint8_t *out)
{
    unsigned value = 0;
    int count = 0;
    for (; count < most && p->at < p->end && isxdigit((unsigned char)*p->at); count++, p->at++) {
        int c = tolower((unsigned char)*p->at);
        unsigned digit = (unsigned)(isdigit(c) ? c - '0' : c - 'a' + 10);
        if (digit >= base)
            break;
        value = value * base + digit;
    }
    *out = (uint8_t)value;
    return count && value <= UINT8_MAX;
}

static bool take_escape(parser *p, uint8_t *out)
{
    static const char letters[] = "abfnrtv\\'\"?", meanings[] = "\a\b\f\n\r\t\v\\'\"?";
    if (p->at == p->end || isdigit((unsigned char)*p->at))
        return take_digits(p, 8, 3, out);
    char c = *p->at++;
    const char *letter = c ? strchr(letters, c) : NULL;
    *out = letter ? (uint8_t)meanings[letter - letters] : 0;
    return letter || (c == 'x' && take_digits(p, 16, 2, out));
}

/* Strings that follow each other are one. */
static rf_status convert_string(parser *p)
{
    for (char quote; (quote = peek(p)) == '"' || quote == '\''; p->at++) {
        for (p->at++; p->at < p->end && *p->at != quote && *p->at != '\n';) {
            uint8_t byte = (uint8_t)*p->at++;
            if (byte == '\\' && !take_escape(p, &byte))
                return rf_error(RF_ERR_FORMAT, "a string has an unknown escape");
            RF_TRY(put(p, &byte, 1));
        }
        if (p->at == p->end || *p->at != quote)
            return rf_error(RF_ERR_FORMAT, "a string does not end");
    }
    return RF_OK;
}

/* TensorFlow's DataType is the one enum that we read. A name that we lack gives a number that no
 * dtype has. */
static bool parse_dtype(const char *text, int64_t *out)
{
    static const char *const names[] = {
        "INVALID",   "FLOAT",  "DOUBLE",     "INT32", "UINT8",    "INT16",   "INT8",     "STRING",
        "COMPLEX64", "INT64",  "BOOL",       "QINT8", "QUINT8",   "QINT32",  "BFLOAT16", "QINT16",
        "QUINT16",   "UINT16", "COMPLEX128", "HALF",  "RESOURCE", "VARIANT", "UINT32",   "UINT64",
    };
    if (strncmp(text, "DT_", 3) != 0)
        return false;
    for (*out = 0; *out < (int64_t)RF_LENGTH(names); ++*out)
        if (strcmp(text + 3, names[*out]) == 0)
            break;
    return true;
}

static rf_status convert_integer(parser *p, const ProtobufCFieldDescriptor *field, const char *text)
{
    char *end;
    errno = 0;
    int64_t number = strtoll(text, &end, 0);
    bool is_valid = !*end && !errno;
    if (field->type == PROTOBUF_C_TYPE_BOOL) {
        number = rf_word_in(text, "true True t 1");
        is_valid = number || rf_word_in(text, "false False f 0");
    } else if (!is_valid && rf_word_in(field->name, "type dtype")) {
        is_valid = parse_dtype(text, &number);
    }
    if (!is_valid || (field->type == PROTOBUF_C_TYPE_INT32 && number != (int32_t)number))
        return rf_error(RF_ERR_FORMAT, "%s cannot be %s", field->name, text);
    RF_TRY(put_tag(p, field->id, PROTOBUF_C_WIRE_TYPE_VARINT));
    return put_varint(p, (uint64_t)number);
}

static rf_status convert_real(parser *p, const ProtobufCFieldDescriptor *field, const char *text)
{
    locale_t plain = newlocale(LC_ALL_MASK, "C", (locale_t)0); /* glibc allocates nothing for it */
    char *end;
    union {
        double real;
        uint64_t bits;
    } wide = { strtod_l(text, &end, plain) };
    freelocale(plain);
    if (end == text || (*end && strcasecmp(end, "f") != 0))
        return rf_error(RF_ERR_FORMAT, "%s cannot be %s", field->name, text);
    if (field->type == PROTOBUF_C_TYPE_DOUBLE) {
        RF_TRY(put_tag(p, field->id, PROTOBUF_C_WIRE_TYPE_64BIT));
        return put(p, &(uint64_t){ htole64(wide.bits) }, sizeof wide);
    }
    union {
        float real;
        uint32_t bits;
    } narrow = { (float)wide.real };
    RF_TRY(put_tag(p, field->id, PROTOBUF_C_WIRE_TYPE_32BIT));
    return put(p, &(uint32_t){ htole32(narrow.bits) }, sizeof narrow);
}

static rf_status convert_fields(parser *p, const ProtobufCMessageDescriptor *type, char closer);

static rf_status convert_value(parser *p, const ProtobufCFieldDescriptor *field)
{
    char next = peek(p);
    bool is_message = next == '{' || next == '<', is_string = next == '"' || next == '\'';
    bool wants_string =
        field && (field->type == PROTOBUF_C_TYPE_STRING || field->type == PROTOBUF_C_TYPE_BYTES);
    if (field && is_message != (field->type == PROTOBUF_C_TYPE_MESSAGE))
        return expected(p, is_message ? "a single value" : "\"{\"");
    if (field && is_string != wants_string)
        return expected(p, is_string ? "no string" : "a string");
    if (is_message || is_string) {
        size_t start;
        RF_TRY(begin_bytes(p, field ? field->id : UNUSED_FIELD, &start));
        p->at += is_message;
        RF_TRY(is_string
                   ? convert_string(p)
                   : convert_fields(p, field ? field->descriptor : NULL, next == '{' ? '}' : '>'));
        p->out.count = field ? p->out.count : start;
        end_bytes(p, start);
        return RF_OK;
    }
    word value;
    if (!take_word(p, &value))
        return expected(p, "a value");
    if (!field)
        return convert_integer(
            p, &(ProtobufCFieldDescriptor){ "", UNUSED_FIELD, .type = PROTOBUF_C_TYPE_BOOL }, "0");
    bool is_real = field->type == PROTOBUF_C_TYPE_FLOAT || field->type == PROTOBUF_C_TYPE_DOUBLE;
    return (is_real ? convert_real : convert_integer)(p, field, value.text);
}

static rf_status convert_list(parser *p, const ProtobufCFieldDescriptor *field)
{
    if (take(p, ']'))
        return RF_OK;
    do
        RF_TRY(convert_value(p, field));
    while (take(p, ','));
    return take(p, ']') ? RF_OK : expected(p, "\"]\"");
}

/* graphdef.proto has bytes in its place. */
static const ProtobufCFieldDescriptor function_attr = {
    "attr",
    2,
    PROTOBUF_C_LABEL_REPEATED,
    PROTOBUF_C_TYPE_MESSAGE,
    .descriptor = &rf_pb__attr_entry__descriptor,
};

/* `seen` has a bit for each of the type's first 64 fields. */
static rf_status convert_field(parser *p, const ProtobufCMessageDescriptor *type, uint64_t *seen)
{
    word name = { "" };
    if (take(p, '[')) { /* the type of an Any */
        const char *end = memchr(p->at, ']', (size_t)(p->end - p->at));
        p->at = end ? end + 1 : p->end;
    } else if (!take_word(p, &name)) {
        return expected(p, "the name of a field");
    }
    const ProtobufCFieldDescriptor *field =
        type ? protobuf_c_message_descriptor_get_field_by_name(type, name.text) : NULL;
    if (!field && !may_have(type, name.text))
        return rf_error(RF_ERR_FORMAT, "there is no field \"%s\" here", name.text);
    if (type == &rf_pb__function_ref__descriptor && strcmp(name.text, "attr") == 0)
        field = &function_attr;
    take(p, ':');
    bool is_list = take(p, '[');
    if (field && field->label != PROTOBUF_C_LABEL_REPEATED) {
        uint64_t bit = (uint64_t)1 << (field - type->fields) % 64;
        if (is_list || *seen & bit)
            return rf_error(RF_ERR_FORMAT, "%s takes only one value", name.text);
        *seen |= bit;
    }
    RF_TRY(is_list ? convert_list(p, field) : convert_value(p, field));
    if (!take(p, ','))
        take(p, ';');
    return RF_OK;
}

/* With no closer, they go on to the end of the text. */
static rf_status convert_fields(parser *p, const ProtobufCMessageDescriptor *type, char closer)
{
    if (++p->depth > MAX_DEPTH)
        return rf_error(RF_ERR_FORMAT, "messages are nested over %d deep", MAX_DEPTH);
    uint64_t seen = 0;
    while (closer ? !take(p, closer) : peek(p) || p->at < p->end)
        RF_TRY(convert_field(p, type, &seen));
    p->depth--;
    return RF_OK;
}

/* ---- The whole ---- */

static parser start_of(const char *text, size_t size)
{
    size_t mark = strlen(BYTE_ORDER_MARK);
    bool has_mark = size >= mark && memcmp(text, BYTE_ORDER_MARK, mark) == 0;
    return (parser){ .at = text + (has_mark ? mark : 0), .end = text + size };
}

const ProtobufCMessageDescriptor *rf_text_format_recognize(const char *head, size_t size)
{
    parser p = start_of(head, size);
    word first;
    if (!take_word(&p, &first) || !peek(&p) || !strchr("{<:", peek(&p)))
        return NULL;
    if (rf_word_in(first.text, "node versions version library"))
        return &rf_pb__graph_def__descriptor;
    if (rf_word_in(first.text, "meta_info_def graph_def"))
        return &rf_pb__meta_graph_def__descriptor;
    if (rf_word_in(first.text, "saved_model_schema_version meta_graphs"))
        return &rf_pb__saved_model__descriptor;
    return NULL;
}

rf_status rf_text_format_convert(const ProtobufCMessageDescriptor *type, const char *text,
                                 size_t size, void **bytes, size_t *n_bytes)
{
    parser p = start_of(text, size);
    rf_status status = convert_fields(&p, type, '\0');
    if (status == RF_OK) {
        *bytes = p.out.at;
        *n_bytes = p.out.count;
        return RF_OK;
    }
    free(p.out.at);
    size_t line = 1;
    for (const char *at = text; at < p.at; at++)
        line += *at == '\n';
    return rf_error_wrap(status, "line %zu", line);
}
