#include "checkpoint/safetensors.h"

#include <endian.h>
#include <float.h>
#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include "base/json.h"
#include "data/elements.h"

#define LENGTH_BYTES 8
#define MAX_HEADER_BYTES 100000000 /* as in Hugging Face's reader */
#define BFLOAT16 "BF16"

typedef struct {
    const char *name;
    char kind;
    size_t size;
} stored_type;

static const stored_type stored_types[] = {
    { "F64", 'f', 8 }, { "F32", 'f', 4 },  { "F16", 'f', 2 }, { BFLOAT16, 'f', 2 },
    { "C64", 'c', 8 }, { "I64", 'i', 8 },  { "I32", 'i', 4 }, { "I16", 'i', 2 },
    { "I8", 'i', 1 },  { "BOOL", 'b', 1 }, { "U64", 'u', 8 }, { "U32", 'u', 4 },
    { "U16", 'u', 2 }, { "U8", 'u', 1 },
};

typedef struct {
    const stored_type *type;
    uint64_t offset, end; /* in the file */
} place;

struct rf_safetensors {
    const char *path;
    FILE *stream;
    uint64_t size, data_start;
    place *places; /* by tensor */
};

static rf_element_type element_type(const stored_type *type)
{
    return (rf_element_type){ type->kind, type->size, false };
}

bool rf_safetensors_recognize(const char *path)
{
    const char *suffix = strrchr(path, '.');
    if (suffix && strcasecmp(suffix, ".safetensors") == 0)
        return true;
    char start[LENGTH_BYTES + 1] = { 0 };
    FILE *stream = fopen(path, "rbe");
    bool is_whole = stream && fread(start, sizeof start, 1, stream) == 1;
    if (stream)
        (void)fclose(stream);
    return is_whole && memcmp(start + 4, "\0\0\0\0{", 5) == 0;
}

static rf_status read_at(const rf_safetensors *file, uint64_t offset, void *data, size_t size)
{
    if (fseeko(file->stream, (off_t)offset, SEEK_SET) == 0 &&
        fread(data, 1, size, file->stream) == size)
        return RF_OK;
    return feof(file->stream) ? rf_error(RF_ERR_FORMAT, "%s is cut short", file->path)
                              : rf_error_errno(RF_ERR_IO, "cannot read %s", file->path);
}

/* ---- The header ---- */

static rf_status read_header(rf_safetensors *file, json_t **out)
{
    uint64_t length;
    RF_TRY(read_at(file, 0, &length, sizeof length));
    if (memcmp(&length, "version ", sizeof length) == 0)
        return rf_error(RF_ERR_FORMAT,
                        "%s is only Git LFS's pointer to the weights; `git lfs pull` fetches them",
                        file->path);
    length = le64toh(length);
    if (length > MAX_HEADER_BYTES)
        return rf_error(RF_ERR_FORMAT, "%s is not a safetensors file", file->path);
    file->data_start = LENGTH_BYTES + length;
    char *text = rf_alloc(length + 1, 1);
    rf_status status = text ? read_at(file, LENGTH_BYTES, text, length) : RF_ERR_MEMORY;
    json_error_t error = { 0 };
    *out = status == RF_OK ? json_loadb(text, length, JSON_REJECT_DUPLICATES, &error) : NULL;
    free(text);
    if (status == RF_OK && !json_is_object(*out))
        return rf_error(RF_ERR_FORMAT, "the header of %s is not a JSON object: %s", file->path,
                        *out ? "it is a list" : error.text);
    return status;
}

static rf_status read_shape(const json_t *dims, rf_shape *out)
{
    if (!json_is_array(dims) || json_array_size(dims) > RF_MAX_RANK)
        return rf_error(RF_ERR_FORMAT, "its shape is not a list of at most %d sizes", RF_MAX_RANK);
    out->rank = (int)json_array_size(dims);
    for (int axis = 0; axis < out->rank; axis++) {
        const json_t *dim = json_array_get(dims, (size_t)axis);
        if (!json_is_integer(dim) || (out->dims[axis] = json_integer_value(dim)) < 0)
            return rf_error(RF_ERR_FORMAT, "its shape has something other than sizes");
    }
    return rf_shape_check(*out);
}

static rf_status read_entry(const rf_safetensors *file, json_t *entry, rf_tensor *whole, place *at)
{
    const char *dtype;
    json_t *dims;
    json_int_t first, end;
    if (json_unpack(entry, "{s:s, s:o, s:[II!]}", "dtype", &dtype, "shape", &dims, "data_offsets",
                    &first, &end) != 0)
        return rf_error(RF_ERR_FORMAT, "it needs a dtype, a shape and two data_offsets");
    for (size_t i = 0; i < RF_LENGTH(stored_types); i++)
        if (strcmp(stored_types[i].name, dtype) == 0)
            at->type = &stored_types[i];
    if (!at->type)
        return rf_error(RF_ERR_UNSUPPORTED,
                        "its dtype %.20s is not read; save it as F32, F16 or BF16", dtype);
    whole->dtype = rf_element_dtype(element_type(at->type));
    RF_TRY(read_shape(dims, &whole->shape));
    if (first < 0 || end < first ||
        (uint64_t)(end - first) != rf_tensor_count(whole) * at->type->size)
        return rf_error(RF_ERR_FORMAT, "its data_offsets do not fit %s %s", dtype,
                        rf_shape_text(whole->shape).text);
    if ((uint64_t)end > file->size - file->data_start)
        return rf_error(RF_ERR_FORMAT, "the file is cut short, at %" PRIu64 " bytes", file->size);
    at->offset = file->data_start + (uint64_t)first;
    at->end = file->data_start + (uint64_t)end;
    return RF_OK;
}

static int compare_places(const void *a, const void *b)
{
    const place *x = a, *y = b;
    if (x->offset != y->offset)
        return x->offset < y->offset ? -1 : 1;
    return (x->end > y->end) - (x->end < y->end);
}

/* The format has no checksum. But its tensors must fill the file exactly, which shows up one whose
 * line ends were converted, or whose download was resumed at the wrong place. */
static rf_status check_filled(const rf_safetensors *file, size_t count, rf_pool *pool)
{
    place *sorted = rf_pool_alloc(pool, count, sizeof *sorted);
    if (!sorted)
        return RF_ERR_MEMORY;
    memcpy(sorted, file->places, count * sizeof *sorted);
    qsort(sorted, count, sizeof *sorted, compare_places);
    uint64_t end = file->data_start;
    for (size_t i = 0; i < count; end = sorted[i++].end)
        if (sorted[i].offset != end)
            return rf_error(RF_ERR_FORMAT, "%s is damaged: its tensors overlap or leave a gap",
                            file->path);
    if (end != file->size)
        return rf_error(RF_ERR_FORMAT,
                        "%s is damaged: it has %" PRIu64 " bytes, but its tensors end at %" PRIu64,
                        file->path, file->size, end);
    return RF_OK;
}

static rf_status list_tensors(rf_safetensors *file, json_t *header, rf_pool *pool, rf_contents *out)
{
    (void)json_object_del(header, "__metadata__");
    rf_stored_tensor *tensors = rf_pool_alloc(pool, json_object_size(header), sizeof *tensors);
    file->places = rf_pool_alloc(pool, json_object_size(header), sizeof *file->places);
    if (!tensors || !file->places)
        return RF_ERR_MEMORY;
    *out = (rf_contents){ .tensors = tensors };
    for (void *at = json_object_iter(header); at; at = json_object_iter_next(header, at)) {
        rf_stored_tensor *tensor = &tensors[out->n_tensors];
        tensor->dataset = rf_pool_format(pool, RF_VARIABLES_GROUP "/%s", json_object_iter_key(at));
        if (!tensor->dataset)
            return RF_ERR_MEMORY;
        tensor->name = tensor->dataset + sizeof RF_VARIABLES_GROUP;
        rf_status status = read_entry(file, json_object_iter_value(at), &tensor->whole,
                                      &file->places[out->n_tensors++]);
        if (status != RF_OK)
            return rf_error_wrap(status, "%s: tensor \"%s\"", file->path, tensor->name);
    }
    return check_filled(file, out->n_tensors, pool);
}

rf_status rf_safetensors_open(const char *path, rf_pool *pool, rf_safetensors **out,
                              rf_contents *contents)
{
    rf_safetensors *file = *out = rf_pool_alloc(pool, 1, sizeof *file);
    if (!file)
        return RF_ERR_MEMORY;
    *file = (rf_safetensors){ path, .stream = fopen(path, "rbe") };
    struct stat facts;
    if (!file->stream || fstat(fileno(file->stream), &facts) != 0)
        return rf_error_errno(RF_ERR_IO, "cannot open %s", path);
    file->size = (uint64_t)facts.st_size;
    json_t *header = NULL;
    rf_status status = read_header(file, &header);
    if (status == RF_OK)
        status = list_tensors(file, header, pool, contents);
    json_decref(header);
    return status;
}

void rf_safetensors_close(rf_safetensors *file)
{
    if (file && file->stream)
        (void)fclose(file->stream); /* it was only read */
}

/* ---- Elements ---- */

/* A bfloat16 is the upper half of a float32. Going backwards overwrites only what was read. */
static void widen_bfloat16(const rf_tensor *rows)
{
    uint8_t *bytes = rows->data;
    for (size_t i = rf_tensor_count(rows); i-- > 0;) {
        uint32_t bits = (uint32_t)bytes[2 * i] << 16 | (uint32_t)bytes[2 * i + 1] << 24;
        memcpy(bytes + sizeof bits * i, &bits, sizeof bits);
    }
}

static rf_status read_narrowed(const rf_safetensors *file, uint64_t offset, const rf_tensor *rows)
{
    double wide[4096];
    for (size_t done = 0, all = rf_tensor_count(rows); done < all; done += RF_LENGTH(wide)) {
        size_t count = RF_MIN(RF_LENGTH(wide), all - done);
        RF_TRY(read_at(file, offset + done * sizeof *wide, wide, count * sizeof *wide));
        RF_TRY(rf_elements_convert((rf_element_type){ 'f', sizeof *wide, false },
                                   &(rf_tensor){ RF_FLOAT64, RF_SHAPE((int64_t)count), wide }));
        for (size_t i = 0; i < count; i++) {
            if (isfinite(wide[i]) && fabs(wide[i]) > FLT_MAX)
                return rf_error(RF_ERR_TYPE, "%s has %g, which is beyond the range of float32",
                                file->path, wide[i]);
            ((float *)rows->data)[done + i] = (float)wide[i];
        }
    }
    return RF_OK;
}

rf_status rf_safetensors_read_rows(const rf_safetensors *file, size_t index, int64_t first,
                                   const rf_tensor *rows)
{
    const place *at = &file->places[index];
    rf_element_type type = element_type(at->type);
    bool narrows = rf_element_dtype(type) == RF_FLOAT64 && rows->dtype == RF_FLOAT32;
    if (rows->dtype != rf_element_dtype(type) && !narrows)
        return rf_error(RF_ERR_TYPE, "%s has %s where %s is wanted", file->path, at->type->name,
                        rf_dtype_name(rows->dtype));
    if (!rf_tensor_count(rows))
        return RF_OK;
    uint64_t skipped = (uint64_t)(first * rf_elements_per_row(rows->shape)) * type.size;
    if (narrows)
        return read_narrowed(file, at->offset + skipped, rows);
    RF_TRY(read_at(file, at->offset + skipped, rows->data, rf_tensor_count(rows) * type.size));
    if (strcmp(at->type->name, BFLOAT16) != 0)
        return rf_elements_convert(type, rows);
    widen_bfloat16(rows);
    return RF_OK;
}
