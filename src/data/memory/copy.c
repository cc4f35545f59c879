/* The file is a header, and then for each column a description and the parts that it has. All are
 * in the host's byte order, and each starts at a multiple of RF_ALIGNMENT. */
#include "data/memory/copy.h"

#include <string.h>
#include <sys/mman.h>

#include "data/memory/lookup.h"
#include "tensor/tensor.h"

#define SIGNATURE "\211rankflow " RF_VERSION " columns\n"
#define ABSENT (-1)

typedef struct {
    char signature[48];
    int64_t n_columns, is_table;
} header;

enum {
    NAME,
    VALUES,
    MISSING,
    TEXT,
    LIST_ENDS,
    MISSING_LISTS,
    FIELDS,
    PARTS
};

typedef struct {
    int64_t dtype, rank, dims[RF_MAX_RANK], has_numerals;
    int64_t sizes[PARTS]; /* in bytes, or ABSENT */
} description;

/* Also lists where the column's parts are. */
static description describe(const rf_column *c, const void *parts[PARTS])
{
    const int64_t count = c->values.dtype ? rf_shape_count(c->values.shape) : 0;
    description d = { c->values.dtype, c->values.shape.rank, .has_numerals = c->has_numerals,
                      .sizes = { (int64_t)strlen(c->name) + 1,
                                 count * (int64_t)rf_dtype_size(c->values.dtype), count,
                                 c->text_size, c->n_lists * (int64_t)sizeof(int64_t), c->n_lists,
                                 c->fields ? (int64_t)strlen(c->fields) + 1 : 0 } };
    memcpy(d.dims, c->values.shape.dims, sizeof d.dims);
    memcpy(parts,
           (const void *[PARTS]){ c->name, count ? c->values.data : "", c->missing, c->text,
                                  c->list_ends, c->list_ends ? c->missing_lists : NULL, c->fields },
           PARTS * sizeof *parts);
    for (int part = VALUES; part < PARTS; part++)
        if (!parts[part] || !c->values.dtype)
            d.sizes[part] = ABSENT;
    return d;
}

/* ---- Writing ---- */

static void put(FILE *file, const void *data, size_t size)
{
    static const char padding[RF_ALIGNMENT];
    fwrite(data, 1, size, file);
    fwrite(padding, 1, rf_align(size) - size, file);
}

static rf_status write_columns(const rf_data *data, const char *path)
{
    FILE *file = fopen(path, "we");
    if (!file)
        return rf_error_errno(RF_ERR_IO, "cannot write %s", path);
    put(file, &(header){ SIGNATURE, (int64_t)data->n_columns, data->is_table }, sizeof(header));
    for (size_t i = 0; i < data->n_columns; i++) {
        const void *parts[PARTS];
        const description d = describe(&data->columns[i], parts);
        put(file, &d, sizeof d);
        for (int part = 0; part < PARTS; part++)
            if (d.sizes[part] != ABSENT)
                put(file, parts[part], (size_t)d.sizes[part]);
    }
    const bool has_failed = ferror(file);
    return fclose(file) != 0 || has_failed ? rf_error_errno(RF_ERR_IO, "cannot write %s", path)
                                           : RF_OK;
}

rf_status rf_data_write(const rf_data *given, const char *path)
{
    RF_REQUIRE(given);
    RF_REQUIRE(path);
    rf_data data;
    RF_TRY(rf_options_read(given, &data, sizeof data));
    if (data.n_files)
        return rf_error(RF_ERR_ARGUMENT, "rf_data_write() copies columns, not files");
    RF_TRY(rf_data_check(&data));
    return write_columns(&data, path);
}

/* ---- Reading ---- */

typedef struct {
    const char *at;
    size_t left;
} cursor;

/* NULL if the file ends before. */
static const void *take(cursor *c, size_t size)
{
    if (size > c->left || rf_align(size) > c->left)
        return NULL;
    c->at += rf_align(size);
    c->left -= rf_align(size);
    return c->at - rf_align(size);
}

static bool is_text(const description *d, const char *const *parts, int part)
{
    return parts[part] && memchr(parts[part], 0, (size_t)d->sizes[part]);
}

static bool are_bools(const description *d, const char *const *parts, int part)
{
    unsigned char all = 0;
    for (int64_t i = 0; i < d->sizes[part]; i++)
        all |= (unsigned char)parts[part][i];
    return all <= 1;
}

/* The sizes are right if describing the column gives them again. */
static bool take_column(cursor *c, rf_column *out)
{
    const description *d = take(c, sizeof *d);
    const char *parts[PARTS] = { 0 };
    for (int part = 0; d && part < PARTS; part++)
        if (d->sizes[part] != ABSENT && !(parts[part] = take(c, (size_t)d->sizes[part])))
            return false;
    if (!is_text(d, parts, NAME) || (parts[FIELDS] && !is_text(d, parts, FIELDS)) ||
        !are_bools(d, parts, MISSING) || !are_bools(d, parts, MISSING_LISTS))
        return false;
    *out = (rf_column){
        .name = parts[NAME],
        .values = { (rf_dtype)d->dtype, { (int)d->rank, { 0 } }, (void *)parts[VALUES] },
        .missing = (const bool *)parts[MISSING],
        .text = parts[TEXT],
        .text_size = d->sizes[TEXT],
        .list_ends = (const int64_t *)parts[LIST_ENDS],
        .missing_lists = (const bool *)parts[MISSING_LISTS],
        .n_lists = d->sizes[LIST_ENDS] / (int64_t)sizeof(int64_t),
        .fields = parts[FIELDS],
        .has_numerals = d->has_numerals,
    };
    memcpy(out->values.shape.dims, d->dims, sizeof d->dims);
    if (d->dtype && rf_shape_count(out->values.shape) > d->sizes[VALUES])
        return false;
    const void *again[PARTS];
    const description expected = describe(out, again);
    return memcmp(expected.sizes, d->sizes, sizeof d->sizes) == 0;
}

static rf_status read_columns(const char *path, rf_data_copy *copy)
{
    cursor c = { copy->mapping, copy->size };
    const header *head = take(&c, sizeof *head);
    bool is_whole = head && (size_t)head->n_columns <= c.left / sizeof(description);
    if (is_whole) {
        rf_column *columns = rf_alloc((size_t)head->n_columns, sizeof *columns);
        if (!columns)
            return RF_ERR_MEMORY;
        copy->data = (rf_data){ .columns = columns,
                                .n_columns = (size_t)head->n_columns,
                                .is_table = head->is_table };
        for (size_t i = 0; is_whole && i < copy->data.n_columns; i++)
            is_whole = take_column(&c, &columns[i]);
    }
    if (!is_whole || c.left || rf_data_check(&copy->data) != RF_OK)
        return rf_error(RF_ERR_FORMAT, "%s is a damaged copy of columns; write it again", path);
    return RF_OK;
}

bool rf_data_copy_recognize(const rf_stream *stream)
{
    return stream->start == 0 && memcmp(stream->head, SIGNATURE, sizeof SIGNATURE) == 0;
}

static rf_status map(const rf_stream *stream, rf_data_copy *copy)
{
    void *mapping = mmap(NULL, (size_t)stream->size, PROT_READ, MAP_SHARED, stream->file.fd, 0);
    if (mapping == MAP_FAILED)
        return rf_error_errno(RF_ERR_MEMORY, "cannot map %s", stream->file.path);
    copy->mapping = mapping;
    copy->size = (size_t)stream->size;
    return read_columns(stream->file.path, copy);
}

rf_status rf_data_copy_open(const char *path, rf_data_copy *copy)
{
    *copy = (rf_data_copy){ 0 };
    rf_stream *stream;
    RF_TRY(rf_stream_open(path, &stream));
    rf_status status = rf_data_copy_recognize(stream) ? map(stream, copy) : RF_OK;
    rf_stream_destroy(stream);
    return status;
}

void rf_data_copy_close(rf_data_copy *copy)
{
    if (copy->mapping)
        munmap(copy->mapping, copy->size);
    free((void *)copy->data.columns);
    *copy = (rf_data_copy){ 0 };
}
