#include "data/arrays/array_file.h"

#include <zlib.h>

#define VERIFIED_AT_ONCE ((size_t)1 << 20)

void rf_array_file_describe(const rf_data_source *source, int64_t first_row, rf_array_file *out)
{
    *out = (rf_array_file){
        .file = { .path = source->path, .fd = -1 },
        .original = source->stream->original,
        .rows = { first_row, source->header.shape.dims[0] },
        .type = source->header.type,
        .packing = source->packing,
        .offset = source->header.column_major ? -1 : source->offset,
    };
}

rf_status rf_array_file_reopen(const rf_array_file *file, const char *name, rf_data_source *source)
{
    RF_TRY(rf_source_open(file->file.path, name, source));
    bool is_same = rf_same_version(&source->stream->original, &file->original) &&
                   source->header.shape.dims[0] == file->rows.count &&
                   source->header.type.kind == file->type.kind &&
                   source->header.type.size == file->type.size &&
                   source->packing.dtype == file->packing.dtype;
    return is_same ? RF_OK : rf_open_file_changed(&file->file);
}

static int64_t change_time(const struct stat *info)
{
    return (int64_t)info->st_ctim.tv_sec * 1000000000 + info->st_ctim.tv_nsec;
}

rf_status rf_array_file_keep(rf_array_file *file, const rf_data_source *source)
{
    RF_TRY(rf_open_file_share(&file->file, source->stream->file.fd));
    file->file.info = source->stream->file.info;
    atomic_store(&file->verified_at, change_time(&file->file.info));
    return RF_OK;
}

rf_status rf_array_file_read(const rf_array_file *file, int64_t first, const rf_tensor *rows)
{
    size_t row_bytes = (size_t)rf_elements_per_row(rows->shape) * file->type.size;
    RF_TRY(rf_open_file_read(&file->file, file->offset + first * (int64_t)row_bytes, rows->data,
                             (size_t)rows->shape.dims[0] * row_bytes));
    if (rf_elements_convert(file->type, rows) != RF_OK)
        return rf_error_wrap(RF_ERR_TYPE, "%s", file->file.path);
    rf_packing_apply(&file->packing, rows);
    return RF_OK;
}

static rf_status compare_values(const rf_array_file *file, const rf_tensor *whole)
{
    int64_t most = (int64_t)RF_MAX(VERIFIED_AT_ONCE / rf_tensor_row_bytes(whole), 1);
    rf_tensor piece = { whole->dtype, rf_shape_with_rows(whole->shape, most), NULL };
    piece.data = rf_alloc_buffer(rf_tensor_bytes(&piece));
    rf_status status = piece.data ? RF_OK : RF_ERR_MEMORY;
    uLong crc = 0;
    for (int64_t first = 0; first < file->rows.count && status == RF_OK; first += most) {
        piece.shape.dims[0] = RF_MIN(most, file->rows.count - first);
        status = rf_array_file_read(file, first, &piece);
        if (status == RF_OK)
            crc = crc32_z(crc, piece.data, rf_tensor_bytes(&piece));
    }
    free(piece.data);
    RF_TRY(status);
    return crc == file->checksum ? RF_OK : rf_open_file_changed(&file->file);
}

/* A writer can set the time of modification back, but not the ctime. That also moves with a new
 * name or mode, so then the values decide. */
rf_status rf_array_file_check(rf_array_file *file, const rf_tensor *whole)
{
    struct stat now;
    RF_TRY(rf_open_file_check(&file->file, &now));
    if (change_time(&now) == atomic_load(&file->verified_at))
        return RF_OK;
    RF_TRY(compare_values(file, whole));
    atomic_store(&file->verified_at, change_time(&now));
    return RF_OK;
}
