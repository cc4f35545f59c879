/* Reading datasets, texts and attributes. */
#include <inttypes.h>
#include <string.h>

#include "hdf5/calls.h"

#define PIECE_BYTES ((size_t)4 << 20)

typedef struct {
    hid_t id, type, space, properties;
} dataset;

int64_t rf_hdf5_rows_per_piece(const rf_tensor *tensor)
{
    size_t row_bytes = rf_tensor_row_bytes(tensor);
    return row_bytes ? (int64_t)RF_MAX(PIECE_BYTES / row_bytes, 1) : INT64_MAX;
}

static dataset open_dataset(const rf_hdf5 *file, const char *name)
{
    dataset set = { .id = rf_hdf5_hold(H5Dopen2(file->id, name, H5P_DEFAULT)) };
    set.type = rf_hdf5_hold(H5Dget_type(set.id));
    set.space = rf_hdf5_hold(H5Dget_space(set.id));
    set.properties = rf_hdf5_hold(H5Dget_create_plist(set.id));
    return set;
}

rf_status rf_hdf5_describe(rf_hdf5 *file, const char *name, rf_tensor *out)
{
    rf_hdf5_enter();
    dataset set = open_dataset(file, name);
    return rf_hdf5_leave(file, name, rf_hdf5_tensor_of(set.type, set.space, out));
}

rf_status rf_hdf5_describe_own(rf_hdf5 *file, const char *name, rf_tensor *out)
{
    static const rf_dtype halves[] = { RF_BFLOAT16, RF_FLOAT16 };
    rf_hdf5_enter();
    dataset set = open_dataset(file, name);
    rf_status status = rf_hdf5_tensor_of(set.type, set.space, out);
    for (size_t i = 0; status == RF_OK && H5Tget_size(set.type) == 2 && i < RF_LENGTH(halves); i++)
        if (H5Tequal(set.type, rf_hdf5_type(halves[i])) > 0)
            out->dtype = halves[i];
    return rf_hdf5_leave(file, name, status);
}

rf_status rf_hdf5_describe_element(rf_hdf5 *file, const char *name, char *kind, size_t *size)
{
    rf_hdf5_enter();
    dataset set = open_dataset(file, name);
    *size = H5Tget_size(set.type);
    *kind = H5Tget_class(set.type) == H5T_FLOAT ? 'f' : '\0';
    if (H5Tget_class(set.type) == H5T_INTEGER)
        *kind = H5Tget_sign(set.type) == H5T_SGN_NONE ? 'u' : 'i';
    return rf_hdf5_leave(file, name, RF_OK);
}

/* ---- Whether the values are there ---- */

static rf_status check_filters(const dataset *set)
{
    for (int i = 0, count = H5Pget_nfilters(set->properties); i < count; i++) {
        char name[64] = "";
        H5Z_filter_t filter = H5Pget_filter2(set->properties, (unsigned)i, NULL, NULL, NULL,
                                             sizeof name - 1, name, NULL);
        if (H5Zfilter_avail(filter) <= 0) {
            rf_hdf5_forgive();
            return rf_error(RF_ERR_FORMAT,
                            "it is compressed with \"%s\" (filter %d), which this HDF5 lacks; "
                            "write it with gzip or uncompressed, or set HDF5_PLUGIN_PATH",
                            name, filter);
        }
    }
    return RF_OK;
}

static rf_status check_chunks(const dataset *set)
{
    hsize_t dims[H5S_MAX_RANK] = { 0 }, chunk[H5S_MAX_RANK] = { 0 }, needed = 1;
    int rank = H5Sget_simple_extent_dims(set->space, dims, NULL);
    if (H5Pget_chunk(set->properties, H5S_MAX_RANK, chunk) != rank)
        return rf_error(RF_ERR_FORMAT, "it is damaged: it and its chunks differ in rank");
    for (int i = 0; i < rank; i++)
        needed *= chunk[i] ? (dims[i] + chunk[i] - 1) / chunk[i] : 1;
    hsize_t stored = H5Dget_storage_size(set->id) ? needed : 0;
#if H5_VERSION_GE(1, 10, 5)
    if (stored)
        H5Dget_num_chunks(set->id, set->space, &stored);
#endif
    if (stored < needed)
        return rf_error(RF_ERR_FORMAT,
                        "only %" PRIu64 " of the %" PRIu64 " chunks that it claims were written",
                        (uint64_t)stored, (uint64_t)needed);
    return check_filters(set);
}

static rf_status check_stored(const dataset *set)
{
    hssize_t count = H5Sget_simple_extent_npoints(set->space);
    H5D_layout_t layout = H5Pget_layout(set->properties);
    if (count == 0)
        return RF_OK;
    if (layout == H5D_VIRTUAL || H5Pget_external_count(set->properties) > 0)
        return rf_error(RF_ERR_FORMAT, "its values are in other files, where a missing part would "
                                       "read as zeros; copy it to an ordinary dataset");
    if (layout == H5D_CHUNKED)
        return check_chunks(set);

    hsize_t file_size = 0; /* of the file that holds it, to which a link may have led */
    H5Fget_filesize(rf_hdf5_hold(H5Iget_file_id(set->id)), &file_size);
    hsize_t stored = RF_MIN(H5Dget_storage_size(set->id), file_size);
    double claimed = (double)count * (double)H5Tget_size(set->type);
    if ((double)stored < claimed)
        return rf_error(RF_ERR_FORMAT, "it claims %.0f bytes, but only %" PRIu64 " were written",
                        claimed, (uint64_t)stored);
    return RF_OK;
}

rf_status rf_hdf5_check_stored(rf_hdf5 *file, const char *name)
{
    rf_hdf5_enter();
    dataset set = open_dataset(file, name);
    return rf_hdf5_leave(file, name, check_stored(&set));
}

/* A link may lead to a dataset in another file, where the offset would mean nothing here. */
static bool is_in_file(const rf_hdf5 *file, const dataset *set)
{
    rf_path holder = { "" }, own = { "" };
    H5Fget_name(set->id, holder.text, sizeof holder.text);
    H5Fget_name(file->id, own.text, sizeof own.text);
    return strcmp(holder.text, own.text) == 0;
}

rf_status rf_hdf5_locate(rf_hdf5 *file, const char *name, int64_t *offset)
{
    rf_hdf5_enter();
    dataset set = open_dataset(file, name);
    rf_tensor whole;
    rf_status status = rf_hdf5_tensor_of(set.type, set.space, &whole);
    bool plain = status == RF_OK && H5Pget_layout(set.properties) == H5D_CONTIGUOUS &&
                 H5Tequal(set.type, rf_hdf5_type(whole.dtype)) > 0 && is_in_file(file, &set);
    haddr_t address = plain ? H5Dget_offset(set.id) : HADDR_UNDEF;
    *offset = address <= INT64_MAX ? (int64_t)address : -1;
    return rf_hdf5_leave(file, name, status);
}

/* ---- Values ---- */

/* Left to itself, HDF5 clamps a value that does not fit. */
static H5T_conv_ret_t refuse_overflow(H5T_conv_except_t exception, hid_t from, hid_t to,
                                      void *value, void *result, void *overflowed)
{
    (void)from, (void)to, (void)value, (void)result;
    if (exception != H5T_CONV_EXCEPT_RANGE_HI && exception != H5T_CONV_EXCEPT_RANGE_LOW)
        return H5T_CONV_UNHANDLED;
    *(bool *)overflowed = true;
    return H5T_CONV_ABORT;
}

/* HDF5 converts its own complex numbers to our records only where no byte need change. */
static hid_t type_in_memory(hid_t stored, rf_dtype dtype)
{
#if H5_VERSION_GE(2, 0, 0)
    if (H5Tget_class(stored) == H5T_COMPLEX && (dtype == RF_COMPLEX64 || dtype == RF_COMPLEX128))
        return rf_hdf5_hold(
            H5Tcomplex_create(rf_hdf5_type(dtype == RF_COMPLEX64 ? RF_FLOAT32 : RF_FLOAT64)));
#endif
    (void)stored;
    return rf_hdf5_type(dtype);
}

/* False if a value does not fit. HDF5 overlooks that from uint64 to int64 of the other byte order,
 * so those are read as they are, and checked here. */
static bool read_in_range(const dataset *set, hid_t selection, const rf_tensor *piece, bool are_ids)
{
    bool overflowed = false;
    bool is_unsigned = piece->dtype == RF_INT64 && H5Tget_sign(set->type) == H5T_SGN_NONE;
    hid_t type = is_unsigned ? H5T_NATIVE_UINT64 : type_in_memory(set->type, piece->dtype);
    hid_t transfer = rf_hdf5_hold(H5Pcreate(H5P_DATASET_XFER));
    H5Pset_type_conv_cb(transfer, refuse_overflow, &overflowed);
    H5Dread(set->id, type, rf_hdf5_space(piece->shape), selection, transfer, piece->data);
    size_t count = is_unsigned && !are_ids && !rf_hdf5_failed() ? rf_tensor_count(piece) : 0;
    for (size_t i = 0; i < count; i++)
        overflowed |= ((const int64_t *)piece->data)[i] < 0;
    return !overflowed;
}

/* Pieces end where chunks do, so that none is decompressed twice. */
static int64_t rows_in_piece(const dataset *set, int64_t first, const rf_tensor *rows)
{
    int64_t count = rf_hdf5_rows_per_piece(rows), left = rf_shape_rows(rows->shape);
    hsize_t chunk[H5S_MAX_RANK] = { 0 };
    if (count < left && H5Pget_layout(set->properties) == H5D_CHUNKED)
        H5Pget_chunk(set->properties, H5S_MAX_RANK, chunk);
    if (chunk[0])
        count += (int64_t)(chunk[0] - 1 - (hsize_t)(first + count - 1) % chunk[0]);
    return RF_MIN(count, left);
}

/* Reads the first *count of `rows`. */
static rf_status read_piece(const dataset *set, int64_t first, const rf_tensor *rows, bool are_ids,
                            int64_t *count)
{
    rf_tensor whole;
    RF_TRY(rf_hdf5_tensor_of(set->type, set->space, &whole));
    int64_t wanted = rf_shape_rows(rows->shape);
    if (!rf_shape_equal(rf_shape_with_rows(whole.shape, wanted), rows->shape) ||
        first + wanted > rf_shape_rows(whole.shape))
        return rf_error(RF_ERR_FORMAT, "its shape is %s, which has no %s from row %" PRId64,
                        rf_shape_text(whole.shape).text, rf_shape_text(rows->shape).text, first);

    *count = rows_in_piece(set, first, rows);
    if (!rf_tensor_count(rows))
        return RF_OK;
    rf_tensor piece = { rows->dtype, rf_shape_with_rows(rows->shape, *count), rows->data };
    if (read_in_range(set, rf_hdf5_select(whole.shape, (rf_strided_rows){ first, *count, 1 }),
                      &piece, are_ids))
        return RF_OK;
    rf_hdf5_forgive();
    return rf_error(RF_ERR_TYPE, "it holds a value beyond the range of %s",
                    rf_dtype_name(rows->dtype));
}

static rf_status read_rows(rf_hdf5 *file, const char *name, int64_t first, const rf_tensor *rows,
                           bool are_ids)
{
    for (rf_tensor left = *rows;;) {
        int64_t count = 0;
        rf_hdf5_enter();
        dataset set = open_dataset(file, name);
        RF_TRY(rf_hdf5_leave(file, name, read_piece(&set, first, &left, are_ids, &count)));
        if (count == rf_shape_rows(left.shape))
            return RF_OK;
        first += count;
        left.shape.dims[0] -= count;
        left.data = (char *)left.data + (size_t)count * rf_tensor_row_bytes(rows);
    }
}

rf_status rf_hdf5_read_rows(rf_hdf5 *file, const char *name, int64_t first, const rf_tensor *rows)
{
    return read_rows(file, name, first, rows, false);
}

rf_status rf_hdf5_read_ids(rf_hdf5 *file, const char *name, int64_t first, const rf_tensor *rows)
{
    return read_rows(file, name, first, rows, true);
}

rf_status rf_hdf5_read(rf_hdf5 *file, const char *name, rf_pool *pool, rf_tensor *out)
{
    rf_tensor tensor;
    RF_TRY(rf_hdf5_describe(file, name, &tensor));
    RF_TRY(rf_hdf5_check_stored(file, name));
    tensor.data = rf_pool_alloc(pool, rf_tensor_bytes(&tensor), 1);
    if (!tensor.data)
        return RF_ERR_MEMORY;
    RF_TRY(rf_hdf5_read_rows(file, name, 0, &tensor));
    *out = tensor;
    return RF_OK;
}

static rf_status read_text(const dataset *set, rf_pool *pool, const char **out)
{
    if (H5Tget_class(set->type) != H5T_STRING || H5Tis_variable_str(set->type) != 0 ||
        H5Sget_simple_extent_npoints(set->space) != 1)
        return rf_error(RF_ERR_FORMAT, "it is not one string of fixed length");
    RF_TRY(check_stored(set));
    char *text = rf_pool_alloc(pool, H5Tget_size(set->type) + 1, 1);
    if (!text)
        return RF_ERR_MEMORY;
    if (H5Dread(set->id, set->type, H5S_ALL, H5S_ALL, H5P_DEFAULT, text) >= 0)
        *out = text;
    return RF_OK;
}

rf_status rf_hdf5_read_text(rf_hdf5 *file, const char *name, rf_pool *pool, const char **out)
{
    rf_hdf5_enter();
    dataset set = open_dataset(file, name);
    return rf_hdf5_leave(file, name, read_text(&set, pool, out));
}

static rf_status read_attribute(hid_t attribute, rf_pool *pool, rf_tensor *out)
{
    rf_tensor tensor;
    hid_t type = rf_hdf5_hold(H5Aget_type(attribute));
    RF_TRY(rf_hdf5_tensor_of(type, rf_hdf5_hold(H5Aget_space(attribute)), &tensor));
    tensor.data = rf_pool_alloc(pool, rf_tensor_bytes(&tensor), 1);
    if (!tensor.data)
        return RF_ERR_MEMORY;
    if (H5Aread(attribute, type_in_memory(type, tensor.dtype), tensor.data) >= 0)
        *out = tensor;
    return RF_OK;
}

rf_status rf_hdf5_read_attribute(rf_hdf5 *file, const char *name, const char *key, rf_pool *pool,
                                 rf_tensor *out)
{
    rf_hdf5_enter();
    hid_t attribute = rf_hdf5_hold(H5Aopen_by_name(file->id, name, key, H5P_DEFAULT, H5P_DEFAULT));
    return rf_hdf5_leave(file, key, read_attribute(attribute, pool, out));
}
