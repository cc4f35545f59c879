#include "data/formats/npy.h"

#include <ctype.h>
#include <inttypes.h>
#include <string.h>

#define MAGIC_SIZE (sizeof RF_NPY_MAGIC - 1)
#define MAX_DICT_SIZE 16384 /* more than NumPy itself reads by default */
#define MAX_TEXT_LENGTH (1 << 20)
#define HEADER_ALIGNMENT 64

static rf_status read_part(rf_stream *stream, void *data, size_t size)
{
    size_t count;
    RF_TRY(rf_stream_read(stream, data, size, &count));
    return count == size ? RF_OK : rf_error(RF_ERR_FORMAT, "it is truncated");
}

static rf_status read_dict(rf_stream *stream, char dict[MAX_DICT_SIZE + 1])
{
    uint8_t start[MAGIC_SIZE + 2], length[4] = { 0 };
    RF_TRY(read_part(stream, start, sizeof start));
    if (memcmp(start, RF_NPY_MAGIC, MAGIC_SIZE) != 0)
        return rf_error(RF_ERR_FORMAT, "it lacks the magic string");
    int version = start[MAGIC_SIZE];
    if (version < 1 || version > 3)
        return rf_error(RF_ERR_FORMAT, "its version is %d, and we know 1 to 3", version);
    RF_TRY(read_part(stream, length, version == 1 ? 2 : 4));
    size_t size = 0;
    for (size_t i = sizeof length; i-- > 0;)
        size = size << 8 | length[i];
    if (size > MAX_DICT_SIZE)
        return rf_error(RF_ERR_FORMAT, "it claims to be %zu bytes long", size);
    dict[size] = '\0';
    return read_part(stream, dict, size);
}

/* Where the key's value starts; at an empty text if it has none. */
static const char *value_of(const char *dict, const char *key)
{
    const char *at = strstr(dict, key);
    return at ? at + strlen(key) + 1 + strspn(at + strlen(key) + 1, ": ") : "";
}

static rf_status parse_type(const char *text, rf_element_type *out)
{
    if (*text == '[')
        return rf_error(RF_ERR_TYPE, "it holds records; save each field as an array of its own");
    if (strlen(text) < 4 || !strchr("'\"", text[0]) || !strchr("<>|=", text[1]))
        return rf_error(RF_ERR_FORMAT, "it gives no type");
    char *end;
    bool big_endian = text[1] == '=' ? rf_element_type_of(RF_INT32).big_endian : text[1] == '>';
    *out = (rf_element_type){ text[2], strtoul(text + 3, &end, 10), big_endian };
    bool is_text = rf_element_is_text(*out) && out->size && out->size <= MAX_TEXT_LENGTH;
    if (*end == text[0] && (is_text || rf_element_dtype(*out) != RF_NO_DTYPE)) {
        out->size *= out->kind == 'U' ? sizeof(uint32_t) : 1;
        return RF_OK;
    }
    const char *kind = out->kind == 'O' ? "pickled Python objects, which are never read; save "
                                          "array.astype(str) or array.astype(float)"
                       : strchr("Mm", out->kind) ? "times; save them as numbers, in some unit"
                                                 : "values for which there is no dtype";
    return rf_error(RF_ERR_TYPE, "it holds %s (%.*s)", kind,
                    (int)RF_MIN(strcspn(text + 1, "'\""), 16), text + 1);
}

static rf_status parse_shape(const char *text, rf_shape *out)
{
    *out = RF_SCALAR;
    if (*text++ != '(')
        return rf_error(RF_ERR_FORMAT, "it gives no shape");
    for (text += strspn(text, " "); isdigit((unsigned char)*text); out->rank++) {
        char *end;
        int64_t size = strtoll(text, &end, 10);
        if (out->rank < RF_MAX_RANK)
            out->dims[out->rank] = size;
        text = end + strspn(end, "L, "); /* Python 2 wrote 3L */
    }
    if (*text != ')')
        return rf_error(RF_ERR_FORMAT, "its shape is not a list of sizes");
    return rf_shape_check(*out) == RF_OK ? RF_OK : RF_ERR_FORMAT;
}

static rf_status read_header(rf_stream *stream, rf_array_header *out)
{
    char dict[MAX_DICT_SIZE + 2] = ""; /* value_of() steps over a quote, even if it is missing */
    RF_TRY(read_dict(stream, dict));
    RF_TRY(parse_type(value_of(dict, "descr"), &out->type));
    RF_TRY(parse_shape(value_of(dict, "shape"), &out->shape));
    const char *order = value_of(dict, "fortran_order");
    out->column_major = strncmp(order, "True", strlen("True")) == 0;
    if (!out->column_major && strncmp(order, "False", strlen("False")) != 0)
        return rf_error(RF_ERR_FORMAT, "it gives no order");
    return RF_OK;
}

rf_status rf_npy_read_header(const char *path, rf_stream *stream, rf_array_header *out)
{
    rf_status status = read_header(stream, out);
    if (status == RF_OK)
        return RF_OK;
    return rf_error_wrap(status, "%s%s", path,
                         status == RF_ERR_FORMAT ? " has a bad .npy header" : "");
}

void rf_npy_write_header(FILE *file, rf_element_type type, rf_shape shape)
{
    char dict[128 + 24 * RF_MAX_RANK];
    int length = sprintf(dict, "{'descr': '%c%c%zu', 'fortran_order': False, 'shape': (",
                         type.big_endian ? '>' : '<', type.kind, type.size);
    for (int i = 0; i < shape.rank; i++)
        length += sprintf(dict + length, "%" PRId64 ", ", shape.dims[i]);
    length += sprintf(dict + length, ")}");

    int before = (int)MAGIC_SIZE + 4;
    int size = (before + length + HEADER_ALIGNMENT) / HEADER_ALIGNMENT * HEADER_ALIGNMENT - before;
    fprintf(file, "%s%c%c%c%c%-*s\n", RF_NPY_MAGIC, 1, 0, size & 0xFF, size >> 8, size - 1, dict);
}
