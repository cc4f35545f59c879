#include "data/arrays/source.h"

#include <endian.h>
#include <string.h>
#include <utf8proc.h>

#include "base/spelling.h"
#include "data/formats/idx.h"
#include "data/formats/members.h"
#include "data/formats/npy.h"
#include "data/formats/signatures.h"
#include "data/memory/copy.h"

#define USUAL_BEST_RATIO 1024 /* of compression; about the most that deflate can reach */

typedef enum {
    OTHER,
    IDX,
    NPY,
    HDF5
} container;

static rf_status recognize(const rf_stream *stream, container *out)
{
    const char *path = stream->file.path;
    bool is_hdf5 = false;
    if (!stream->head_size)
        return rf_error(RF_ERR_FORMAT, "%s is empty%s%s", path,
                        stream->decoder ? " once it is unpacked from " : "",
                        stream->decoder ? rf_decoder_format(stream->decoder) : "");
    if (!stream->decoder)
        RF_TRY(rf_hdf5_recognize_open(stream->file.fd, path, &is_hdf5));
    if (memcmp(stream->head, RF_NPY_MAGIC, strlen(RF_NPY_MAGIC)) == 0)
        *out = NPY;
    else
        *out = rf_idx_recognize(stream->head) ? IDX : is_hdf5 ? HDF5 : OTHER;
    if (*out == OTHER && stream->head_size < RF_IDX_MAGIC_SIZE &&
        !strchr((const char *)stream->head, '\n'))
        return rf_error(RF_ERR_FORMAT, "%s is truncated: it is too short for any header", path);
    if (*out == OTHER)
        RF_TRY(rf_refuse_foreign_format(path, stream->head));
    return *out == HDF5 ? RF_OK : rf_stream_refuse_name(stream);
}

/* ---- HDF5 ---- */

/* HDF5 gets the path where there is one, since links to other files start from its folder. */
static rf_status open_hdf5(rf_data_source *source)
{
    const rf_open_file *file = &source->stream->file;
    rf_path path;
    const char *name;
    RF_TRY(rf_data_path_split(source->path, &path, &name));
    if (!file->info.st_nlink || strcmp(path.text, "-") == 0)
        return rf_hdf5_open_unnamed(file->fd, path.text, &source->file);
    return rf_hdf5_open(path.text, &source->file);
}

/* Whether the NAME of FILE:NAME is a group. Nothing else can be listed. */
static bool names_group(const rf_data_source *source, rf_pool *pool)
{
    rf_hdf5_names below = { 0 };
    bool is_group = rf_hdf5_list(source->file, source->stream->name, pool, &below) == RF_OK;
    free(below.at);
    return is_group;
}

static rf_status find_dataset(rf_data_source *source, const char *name)
{
    const char *chosen = source->stream->name;
    source->dataset = chosen ? chosen : name;
    if (chosen && name && names_group(source, &source->pool)) {
        source->dataset = rf_pool_format(&source->pool, "%s/%s", chosen, name);
        if (!source->dataset)
            return RF_ERR_MEMORY;
    }
    bool exists = false;
    if (source->dataset)
        RF_TRY(rf_hdf5_has(source->file, source->dataset, &exists));
    if (exists)
        return RF_OK;
    rf_hdf5_names names = { 0 };
    rf_status status = rf_hdf5_list(source->file, "/", &source->pool, &names);
    if (status == RF_OK)
        status = rf_member_refuse(source->path, "dataset", source->dataset,
                                  (rf_names){ names.at, names.count });
    free(names.at);
    return status;
}

static rf_shape reversed(rf_shape shape)
{
    rf_shape out = shape;
    for (int i = 0; i < shape.rank; i++)
        out.dims[i] = shape.dims[shape.rank - 1 - i];
    return out;
}

/* Text, tables and other objects are stored as numbers that only stand for their values. */
static rf_status check_matlab_class(rf_data_source *source)
{
    const char *class = "";
    RF_TRY(rf_hdf5_read_text_attribute(source->file, source->dataset, "MATLAB_class", &source->pool,
                                       &class));
    if (rf_word_in(class,
                   "double single logical int8 int16 int32 int64 uint8 uint16 uint32 uint64"))
        return RF_OK;
    return rf_error(RF_ERR_TYPE,
                    "%s: %s is a MATLAB %.40s, not a numeric array; save it as numbers, or as CSV "
                    "with writetable()",
                    source->path, source->dataset, class);
}

/* MATLAB stores an array column-major, as a dataset whose axes are reversed. */
static rf_status apply_matlab_order(rf_data_source *source)
{
    bool is_matlab = false, is_empty = false;
    RF_TRY(rf_hdf5_has_attribute(source->file, source->dataset, "MATLAB_class", &is_matlab));
    RF_TRY(rf_hdf5_has_attribute(source->file, source->dataset, "MATLAB_empty", &is_empty));
    if (is_empty) /* and the dataset holds its shape */
        return rf_error(RF_ERR_FORMAT, "%s has no examples of %s: it is empty", source->path,
                        source->dataset);
    if (is_matlab)
        RF_TRY(check_matlab_class(source));
    source->header.column_major = is_matlab && source->header.shape.rank > 1;
    if (source->header.column_major)
        source->header.shape = reversed(source->header.shape);
    return RF_OK;
}

static rf_status open_dataset(rf_data_source *source, const char *name)
{
    RF_TRY(open_hdf5(source));
    RF_TRY(find_dataset(source, name));
    rf_hdf5 *file = source->file;
    rf_array_header *header = &source->header;
    bool has_texts = false;
    RF_TRY(rf_hdf5_describe_texts(file, source->dataset, &has_texts, &header->shape));
    if (has_texts) {
        header->type.kind = 'S';
        return rf_hdf5_check_stored(file, source->dataset);
    }
    rf_tensor stored;
    RF_TRY(rf_hdf5_describe(file, source->dataset, &stored));
    header->type = rf_element_type_of(stored.dtype);
    RF_TRY(rf_hdf5_describe_element(file, source->dataset, &source->in_file.kind,
                                    &source->in_file.size));
    RF_TRY(rf_hdf5_check_stored(file, source->dataset));
    RF_TRY(
        rf_netcdf_read_packing(file, source->dataset, stored, source->in_file, &source->packing));
    RF_TRY(apply_matlab_order(source));
    return rf_hdf5_locate(file, source->dataset, &source->offset);
}

/* ---- Files in which the elements follow a header ---- */

static size_t stored_bytes(const rf_data_source *source)
{
    size_t bytes;
    bool overflows = __builtin_mul_overflow((size_t)rf_shape_count(source->header.shape),
                                            source->header.type.size, &bytes);
    return overflows ? SIZE_MAX : bytes;
}

static rf_status check_length(const rf_data_source *source, size_t length)
{
    rf_element_type type = source->header.type;
    const char *dtype = rf_element_is_text(type) ? "text" : rf_dtype_name(rf_element_dtype(type));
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

static rf_status check_unpacked_length(const rf_data_source *source, const char *name)
{
    rf_stream *again;
    size_t length;
    RF_TRY(rf_stream_open_array(source->path, name, &again));
    rf_status status = rf_stream_drain(again, &length);
    rf_stream_destroy(again);
    return status == RF_OK ? check_length(source, length - (size_t)source->stream->position)
                           : status;
}

/* A length that is implausible is checked before any memory is set aside for it. */
static rf_status open_elements(rf_data_source *source, container kind, const char *name)
{
    rf_stream *stream = source->stream;
    rf_array_header *header = &source->header;
    RF_TRY((kind == IDX ? rf_idx_read_header : rf_npy_read_header)(source->path, stream, header));
    source->in_file = header->type;
    header->column_major &= header->shape.rank > 1;
    if (!rf_stream_is_packed(stream)) {
        source->offset = stream->start + stream->position;
        return check_length(source, rf_stream_left(stream));
    }
    bool is_plausible =
        stored_bytes(source) / USUAL_BEST_RATIO <= (size_t)stream->file.info.st_size;
    return is_plausible ? RF_OK : check_unpacked_length(source, name);
}

/* The next `size` bytes, which `done` came before. */
static rf_status read_in_order(rf_data_source *source, size_t done, void *data, size_t size)
{
    size_t count, beyond = 0;
    RF_TRY(rf_stream_read(source->stream, data, size, &count));
    if (count == size && done + size < stored_bytes(source))
        return RF_OK;
    RF_TRY(rf_stream_drain(source->stream, &beyond));
    return check_length(source, done + count + beyond);
}

/* ---- Column-major arrays ---- */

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

static rf_status read_dataset(rf_data_source *source, int64_t first, const rf_tensor *rows)
{
    return (source->has_ids ? rf_hdf5_read_ids : rf_hdf5_read_rows)(source->file, source->dataset,
                                                                    first, rows);
}

static rf_status unpack_columns(rf_data_source *source)
{
    source->unpacked = rf_alloc_buffer(stored_bytes(source));
    if (!source->unpacked)
        return rf_error_wrap(RF_ERR_MEMORY, "%s", source->path);
    if (!source->file)
        return read_in_order(source, 0, source->unpacked, stored_bytes(source));
    const rf_tensor all = { rf_element_dtype(source->header.type), reversed(source->header.shape),
                            source->unpacked };
    return read_dataset(source, 0, &all);
}

/* Each element of a row has its own run in the file, which goes through all rows. */
static rf_status read_across_columns(rf_data_source *source, size_t count, char *rows)
{
    if (source->offset < 0 && !source->unpacked)
        RF_TRY(unpack_columns(source));
    rf_shape shape = source->header.shape;
    size_t size = source->header.type.size, width = (size_t)rf_elements_per_row(shape);
    char *run = rf_alloc_buffer(count * size);
    rf_status status = run ? RF_OK : RF_ERR_MEMORY;
    for (size_t column = 0; column < width && status == RF_OK; column++) {
        int64_t start = ((int64_t)column * shape.dims[0] + source->rows_done) * (int64_t)size;
        if (source->unpacked)
            memcpy(run, source->unpacked + start, count * size);
        else
            status =
                rf_open_file_read(&source->stream->file, source->offset + start, run, count * size);
        char *target = rows + transposed(shape, column) * size;
        for (size_t row = 0; row < count && status == RF_OK; row++)
            memcpy(target + row * width * size, run + row * size, size);
    }
    free(run);
    RF_TRY(status);
    bool last = source->rows_done + (int64_t)count == shape.dims[0];
    /* Reading a zip member to its end compares its checksum. */
    return last && source->stream->decoder ? rf_stream_drain(source->stream, &size) : RF_OK;
}

/* ---- Any format ---- */

rf_status rf_file_format_of(const char *path, const char *name, rf_file_format *out)
{
    rf_data_source source = { .path = path };
    container kind = OTHER;
    rf_status status = rf_stream_open_array(path, name, &source.stream);
    if (status == RF_OK)
        status = recognize(source.stream, &kind);
    if (status == RF_OK && kind == HDF5 && source.stream->name)
        status = open_hdf5(&source);
    if (status == RF_OK) {
        bool has_names = kind == HDF5 ? !source.file || names_group(&source, &source.pool)
                                      : source.stream->is_named_member;
        *out = kind == OTHER ? RF_FORMAT_OTHER
               : has_names   ? RF_FORMAT_NAMED_ARRAYS
                             : RF_FORMAT_ONE_ARRAY;
    }
    return rf_source_close(&source, status);
}

static rf_status list_datasets(rf_data_source *source, rf_pool *pool, rf_names *out)
{
    RF_TRY(open_hdf5(source));
    const char *group = source->stream->name ? source->stream->name : "/";
    rf_hdf5_names names = { 0 };
    rf_status status = rf_hdf5_list(source->file, group, pool, &names);
    *out = (rf_names){ rf_pool_copy(pool, names.at, names.count, sizeof *names.at), names.count };
    free(names.at);
    return out->at ? status : RF_ERR_MEMORY;
}

static rf_status list_copied_arrays(const char *path, rf_pool *pool, rf_names *out)
{
    rf_data_copy copy;
    rf_status status = rf_data_copy_open(path, &copy);
    const size_t count = status == RF_OK && !copy.data.is_table ? copy.data.n_columns : 0;
    const char **names = rf_pool_alloc(pool, count, sizeof *names);
    bool has_room = names;
    for (size_t i = 0; has_room && i < count; i++)
        has_room = (names[i] = rf_pool_format(pool, "%s", copy.data.columns[i].name));
    rf_data_copy_close(&copy);
    *out = (rf_names){ names, count };
    return has_room ? status : RF_ERR_MEMORY;
}

rf_status rf_file_list_arrays(const char *path, const char *known, rf_pool *pool, rf_names *out)
{
    rf_data_source source = { .path = path };
    container kind = OTHER;
    *out = (rf_names){ 0 };
    rf_status status = rf_stream_open_array(path, known, &source.stream);
    if (status == RF_OK)
        status = recognize(source.stream, &kind);
    if (status == RF_OK && kind == HDF5) {
        status = list_datasets(&source, pool, out);
    } else if (status == RF_OK && rf_data_copy_recognize(source.stream)) {
        status = list_copied_arrays(path, pool, out);
    } else if (status == RF_OK && source.stream->is_named_member) {
        status = rf_decoder_list_members(&source.stream->file, pool, out);
        if (status == RF_OK)
            status = rf_member_names(*out, pool, out);
    }
    return rf_source_close(&source, status);
}

static rf_status open_source(const char *path, const char *name, rf_data_source *source)
{
    *source = (rf_data_source){ .path = path, .offset = -1 };
    container kind = OTHER;
    RF_TRY(rf_stream_open_array(path, name, &source->stream));
    RF_TRY(recognize(source->stream, &kind));
    if (kind == OTHER)
        return rf_error(RF_ERR_FORMAT, "%s is no array: it is not .npy, .npz, HDF5 or IDX", path);
    RF_TRY(kind == HDF5 ? open_dataset(source, name) : open_elements(source, kind, name));
    source->dtype =
        source->packing.dtype ? source->packing.dtype : rf_element_dtype(source->header.type);
    return RF_OK;
}

rf_status rf_source_open(const char *path, const char *name, rf_data_source *source)
{
    RF_TRY(open_source(path, name, source));
    if (source->header.type.kind == 'c')
        return rf_error(RF_ERR_TYPE, "%s holds complex numbers", path);
    rf_shape shape = source->header.shape;
    if (!shape.rank || !rf_shape_count(shape))
        return rf_error(RF_ERR_FORMAT, "%s has no examples%s%s: the shape is %s", path,
                        name ? " of " : "", name ? name : "", rf_shape_text(shape).text);
    return RF_OK;
}

rf_status rf_source_close(rf_data_source *source, rf_status status)
{
    status = rf_hdf5_close(source->file, status);
    if (source->stream && rf_open_file_check(&source->stream->file, NULL) != RF_OK)
        status = RF_ERR_IO;
    rf_stream_destroy(source->stream);
    free(source->unpacked);
    rf_pool_release(&source->pool);
    return status;
}

/* The next rows, as their elements are stored, but row-major. */
static rf_status read_stored(rf_data_source *source, int64_t count, void *data)
{
    const rf_array_header *header = &source->header;
    rf_shape shape = rf_shape_with_rows(header->shape, count);
    size_t size = (size_t)rf_shape_count(shape) * header->type.size;
    if (header->column_major)
        RF_TRY(read_across_columns(source, (size_t)count, data));
    else if (source->file)
        RF_TRY(read_dataset(source, source->rows_done,
                            &(rf_tensor){ rf_element_dtype(header->type), shape, data }));
    else
        RF_TRY(
            read_in_order(source, (size_t)source->rows_done * (size / (size_t)count), data, size));
    source->rows_done += count;
    return RF_OK;
}

rf_status rf_source_read(rf_data_source *source, const rf_tensor *rows)
{
    RF_TRY(read_stored(source, rf_shape_rows(rows->shape), rows->data));
    rf_element_type type = source->header.type;
    if (source->has_ids && type.kind == 'u' && type.size == sizeof(int64_t))
        type.kind = 'i';
    rf_status status = rf_elements_convert(type, rows);
    if (status != RF_OK)
        return rf_error_wrap(status, "%s", source->path);
    rf_packing_apply(&source->packing, rows);
    return RF_OK;
}

/* Into `out`, which is zeroed and one byte longer than the element. What is no character becomes a
 * byte that UTF-8 lacks. */
static void encode_utf32(rf_element_type type, const char *element, char *out)
{
    for (size_t i = 0; i < type.size; i += sizeof(uint32_t)) {
        uint32_t code;
        memcpy(&code, element + i, sizeof code);
        code = type.big_endian ? be32toh(code) : le32toh(code);
        if (utf8proc_codepoint_valid((int32_t)code))
            out += utf8proc_encode_char((int32_t)code, (uint8_t *)out);
        else
            *out++ = '\xFF';
    }
}

rf_status rf_source_read_texts(rf_data_source *source, int64_t count, rf_pool *pool,
                               const char **out)
{
    if (source->file) {
        source->rows_done += count;
        return rf_hdf5_read_text_rows(source->file, source->dataset,
                                      (rf_rows){ source->rows_done - count, count }, pool, out);
    }
    rf_element_type type = source->header.type;
    size_t elements = (size_t)(count * rf_elements_per_row(source->header.shape));
    char *stored = rf_pool_alloc(pool, elements, type.size);
    char *text = rf_pool_alloc(pool, elements, type.size + 1);
    if (!stored || !text)
        return RF_ERR_MEMORY;
    RF_TRY(read_stored(source, count, stored));
    for (size_t i = 0; i < elements; i++, stored += type.size, text += type.size + 1) {
        if (type.kind == 'U')
            encode_utf32(type, stored, text);
        else
            memcpy(text, stored, type.size);
        out[i] = text;
    }
    return RF_OK;
}

static rf_status read_whole(rf_data_source *source, rf_pool *pool, rf_tensor *out)
{
    if (!source->dtype)
        return rf_error(RF_ERR_TYPE, "%s holds text, for which there is no dtype", source->path);
    *out = (rf_tensor){ source->dtype, source->header.shape, NULL };
    out->data = rf_pool_alloc(pool, rf_tensor_bytes(out), 1);
    if (!out->data)
        return rf_error_wrap(RF_ERR_MEMORY, "%s", source->path);
    return rf_tensor_count(out) ? rf_source_read(source, out) : RF_OK;
}

rf_status rf_source_read_whole(const char *path, const char *name, rf_pool *pool, rf_tensor *out)
{
    rf_data_source source;
    rf_status status = open_source(path, name, &source);
    return rf_source_close(&source, status == RF_OK ? read_whole(&source, pool, out) : status);
}
