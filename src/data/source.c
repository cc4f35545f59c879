#include "data/source.h"

#include <string.h>

#include "data/formats/idx.h"
#include "data/formats/npy.h"
#include "data/formats/zip.h"

#define NAMES_SHOWN 8

static rf_status recognize(const char *path, rf_stream *stream, rf_file_format *out)
{
    uint8_t magic[8] = { 0 };
    size_t count;
    RF_TRY(rf_stream_read(stream, magic, sizeof magic, &count));
    if (count == 0)
        return rf_error(RF_ERR_FORMAT, "%s is empty", path);
    bool plain = !rf_stream_is_packed(stream), is_hdf5 = false;
    if (plain)
        RF_TRY(rf_hdf5_recognize(path, &is_hdf5));
    if (rf_idx_recognize(magic))
        *out = RF_FORMAT_IDX;
    else if (memcmp(magic, RF_NPY_MAGIC, strlen(RF_NPY_MAGIC)) == 0)
        *out = RF_FORMAT_NPY;
    else if (plain && (memcmp(magic, "PK\3\4", 4) == 0 || memcmp(magic, "PK\5\6", 4) == 0))
        *out = RF_FORMAT_NPZ;
    else if (is_hdf5)
        *out = RF_FORMAT_HDF5;
    else if (count < RF_IDX_MAGIC_SIZE && !strchr((const char *)magic, '\n'))
        return rf_error(RF_ERR_FORMAT, "%s is truncated: it is too short for any header", path);
    else
        *out = RF_FORMAT_OTHER;
    return RF_OK;
}

rf_status rf_file_format_of(const char *path, rf_file_format *out)
{
    rf_stream *stream;
    RF_TRY(rf_stream_open(path, &stream));
    rf_status status = recognize(path, stream, out);
    rf_stream_destroy(stream);
    return status;
}

/* ---- Files of named arrays ---- */

static rf_status refuse_name(const rf_source *source, const char *kind, const char **names,
                             size_t count)
{
    char list[RF_MESSAGE_SIZE / 2] = "none";
    size_t length = 0;
    for (size_t i = 0; i < RF_MIN(count, NAMES_SHOWN); i++)
        length += (size_t)sprintf(list + length, "%s%.60s", i ? ", " : "", names[i]);
    return rf_error(RF_ERR_NOT_FOUND, "%s has no %s \"%s\"; it has %s%s", source->path, kind,
                    source->name, list, count > NAMES_SHOWN ? " and more" : "");
}

static rf_status open_dataset(rf_source *source, rf_pool *pool)
{
    RF_TRY(rf_hdf5_open(source->path, &source->file));
    bool exists = false;
    RF_TRY(rf_hdf5_has(source->file, source->name, &exists));
    if (!exists) {
        rf_hdf5_names names = { 0 };
        rf_status status = rf_hdf5_list(source->file, "/", pool, &names);
        if (status == RF_OK)
            status = refuse_name(source, "dataset", names.at, names.count);
        free(names.at);
        return status;
    }
    rf_tensor whole;
    RF_TRY(rf_hdf5_describe(source->file, source->name, &whole));
    source->header = (rf_array_header){ rf_element_type_of(whole.dtype), whole.shape, false };
    RF_TRY(rf_hdf5_check_stored(source->file, source->name));
    return rf_hdf5_locate(source->file, source->name, &source->offset);
}

static rf_status enter_member(rf_source *source, rf_pool *pool)
{
    rf_zip_entry *entries;
    size_t count;
    RF_TRY(rf_zip_list(source->path, source->stream, pool, &entries, &count));
    const char **names = rf_pool_alloc(pool, count, sizeof *names);
    if (!names)
        return RF_ERR_MEMORY;
    for (size_t i = count; i-- > 0;) { /* of two with one name, the later counts */
        const char *name = entries[i].name, *dot = strrchr(name, '.');
        if (!dot || strcmp(dot, ".npy") != 0)
            dot = name + strlen(name);
        names[i] = rf_pool_format(pool, "%.*s", (int)(dot - name), name);
        if (!names[i])
            return RF_ERR_MEMORY;
        if (strcmp(names[i], source->name) == 0)
            return rf_zip_enter(source->path, source->stream, &entries[i]);
        if (strcmp(name, "[Content_Types].xml") == 0 || strcmp(name, "content.xml") == 0)
            return rf_error(RF_ERR_FORMAT, "%s is a spreadsheet; save it as CSV", source->path);
    }
    return refuse_name(source, "array", names, count);
}

/* ---- Files in which the elements follow a header ---- */

static size_t stored_bytes(const rf_source *source)
{
    return (size_t)rf_shape_count(source->header.shape) * source->header.type.size;
}

static rf_status check_length(const rf_source *source, size_t length)
{
    const char *dtype = rf_dtype_name(rf_element_dtype(source->header.type));
    rf_short_text shape = rf_shape_text(source->header.shape);
    if (length > stored_bytes(source))
        return rf_error(RF_ERR_FORMAT, "%s has stray bytes after the %s %s that its header claims",
                        source->path, dtype, shape.text);
    if (length < stored_bytes(source))
        return rf_error(RF_ERR_FORMAT,
                        "%s is truncated: its header claims %s %s, which is %zu bytes, but only "
                        "%zu follow",
                        source->path, dtype, shape.text, stored_bytes(source), length);
    return RF_OK;
}

/* The length is checked before any memory is set aside for what the header claims. */
static rf_status open_elements(rf_source *source, rf_file_format format, rf_pool *pool)
{
    RF_TRY(rf_stream_open(source->path, &source->stream));
    rf_stream *stream = source->stream;
    rf_array_header *header = &source->header;
    if (format == RF_FORMAT_NPZ)
        RF_TRY(enter_member(source, pool));
    RF_TRY(format == RF_FORMAT_IDX ? rf_idx_read_header(source->path, stream, header)
                                   : rf_npy_read_header(source->path, stream, header));
    header->column_major &= header->shape.rank > 1;

    size_t length = rf_stream_left(stream);
    if (!rf_stream_is_packed(stream)) {
        source->offset = header->column_major ? -1 : rf_stream_offset(stream);
        return check_length(source, length);
    }
    if (length >= stored_bytes(source))
        return RF_OK;
    RF_TRY(rf_stream_drain(stream, &length));
    return check_length(source, length);
}

/* The next `size` bytes, which `done` came before. */
static rf_status read_in_order(rf_source *source, size_t done, void *data, size_t size)
{
    size_t count, beyond = 0;
    RF_TRY(rf_stream_read(source->stream, data, size, &count));
    if (count == size && done + size < stored_bytes(source))
        return RF_OK;
    RF_TRY(rf_stream_drain(source->stream, &beyond));
    return check_length(source, done + count + beyond);
}

/* The place in a row-major row of the element that is `index` in a column-major one. */
static size_t transposed(rf_shape shape, size_t index)
{
    size_t place = 0;
    for (int axis = 1; axis < shape.rank; axis++) {
        size_t size = (size_t)shape.dims[axis];
        place = place * size + index % size;
        index /= size;
    }
    return place;
}

/* Each element of a row has its own run in the file, which goes through all rows. */
static rf_status read_across_columns(rf_source *source, const rf_tensor *rows)
{
    if (rf_stream_is_packed(source->stream) && !source->unpacked) {
        source->unpacked = rf_alloc_buffer(stored_bytes(source));
        if (!source->unpacked)
            return rf_error_wrap(RF_ERR_MEMORY, "%s", source->path);
        RF_TRY(read_in_order(source, 0, source->unpacked, stored_bytes(source)));
    }
    rf_shape shape = source->header.shape;
    size_t size = source->header.type.size, count = (size_t)rows->shape.dims[0];
    size_t width = rf_tensor_count(rows) / count;
    char *run = rf_alloc_buffer(count * size);
    rf_status status = run ? RF_OK : RF_ERR_MEMORY;
    for (size_t column = 0; column < width && status == RF_OK; column++) {
        int64_t start = ((int64_t)column * shape.dims[0] + source->rows_done) * (int64_t)size;
        if (source->unpacked)
            memcpy(run, source->unpacked + start, count * size);
        else
            status = rf_stream_read_at(source->stream, rf_stream_offset(source->stream) + start,
                                       run, count * size);
        char *target = (char *)rows->data + transposed(shape, column) * size;
        for (size_t row = 0; row < count && status == RF_OK; row++)
            memcpy(target + row * width * size, run + row * size, size);
    }
    free(run);
    RF_TRY(status);
    bool last = source->rows_done + (int64_t)count == shape.dims[0];
    return last ? rf_stream_drain(source->stream, &size) : RF_OK; /* for a zip member's checksum */
}

/* ---- Any format ---- */

rf_status rf_source_open(const char *path, const char *name, rf_source *source)
{
    *source = (rf_source){ .path = path, .name = name ? name : "", .offset = -1 };
    rf_file_format format;
    RF_TRY(rf_file_format_of(path, &format));
    if (format == RF_FORMAT_OTHER)
        return rf_error(RF_ERR_FORMAT,
                        "%s is neither an IDX nor an HDF5 file, nor NumPy's; unpack it if it is "
                        "packed, and name it .csv if it is a table",
                        path);
    rf_pool pool = { 0 };
    rf_status status = format == RF_FORMAT_HDF5 ? open_dataset(source, &pool)
                                                : open_elements(source, format, &pool);
    rf_pool_release(&pool);
    RF_TRY(status);
    if (source->header.type.kind == 'c')
        return rf_error(RF_ERR_TYPE, "%s holds complex numbers", path);
    rf_shape shape = source->header.shape;
    if (!shape.rank || !rf_shape_count(shape))
        return rf_error(RF_ERR_FORMAT, "%s has no examples%s%s: the shape is %s", path,
                        name ? " of " : "", source->name, rf_shape_text(shape).text);
    return RF_OK;
}

rf_status rf_source_close(rf_source *source, rf_status status)
{
    rf_stream_destroy(source->stream);
    free(source->unpacked);
    return rf_hdf5_close(source->file, status);
}

rf_status rf_source_read(rf_source *source, const rf_tensor *rows)
{
    rf_element_type type = source->header.type;
    size_t size = rf_tensor_count(rows) * type.size, row_size = size / (size_t)rows->shape.dims[0];
    if (source->file)
        RF_TRY(rf_hdf5_read_rows(source->file, source->name, source->rows_done,
                                 &(rf_tensor){ rf_element_dtype(type), rows->shape, rows->data }));
    else if (source->header.column_major)
        RF_TRY(read_across_columns(source, rows));
    else
        RF_TRY(read_in_order(source, (size_t)source->rows_done * row_size, rows->data, size));
    source->rows_done += rows->shape.dims[0];
    rf_status status = rf_elements_convert(type, rows);
    return status == RF_OK ? RF_OK : rf_error_wrap(status, "%s", source->path);
}

static rf_status read_npy(rf_source *source, rf_pool *pool, rf_tensor *out)
{
    RF_TRY(open_elements(source, RF_FORMAT_NPY, pool));
    rf_shape shape = source->header.shape;
    rf_tensor rows = { rf_element_dtype(source->header.type), shape.rank ? shape : RF_SHAPE(1),
                       NULL };
    rows.data = rf_pool_alloc(pool, rf_tensor_bytes(&rows), 1);
    if (!rows.data)
        return rf_error_wrap(RF_ERR_MEMORY, "%s", source->path);
    if (rf_tensor_count(&rows))
        RF_TRY(rf_source_read(source, &rows));
    *out = (rf_tensor){ rows.dtype, shape, rows.data };
    return RF_OK;
}

rf_status rf_npy_read(const char *path, rf_pool *pool, rf_tensor *out)
{
    rf_source source = { .path = path, .name = "", .offset = -1 };
    return rf_source_close(&source, read_npy(&source, pool, out));
}
