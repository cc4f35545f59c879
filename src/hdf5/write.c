/* Writing datasets, texts and attributes. */
#include <string.h>

#include "hdf5/calls.h"

static hid_t new_properties(void)
{
    hid_t properties = H5Pcreate(H5P_DATASET_CREATE);
    H5Pset_obj_track_times(properties, false);
    return properties;
}

static hid_t add_dataset(const rf_hdf5 *file, const char *name, hid_t type, rf_shape shape,
                         hid_t properties)
{
    return rf_hdf5_hold(H5Dcreate2(file->id, name, type, rf_hdf5_space(shape), H5P_DEFAULT,
                                   rf_hdf5_hold(properties), H5P_DEFAULT));
}

static rf_status declare(rf_hdf5 *file, const char *name, const rf_tensor *whole, hid_t properties)
{
    rf_status status = rf_hdf5_add_parents(file, name);
    add_dataset(file, name, rf_hdf5_type(whole->dtype), whole->shape, properties);
    return status;
}

rf_status rf_hdf5_declare(rf_hdf5 *file, const char *name, const rf_tensor *whole)
{
    rf_hdf5_enter();
    return rf_hdf5_leave(file, name, declare(file, name, whole, new_properties()));
}

static rf_status write_piece(rf_hdf5 *file, const char *name, int64_t first, hid_t type,
                             const rf_tensor *rows)
{
    hid_t dataset = rf_hdf5_hold(H5Dopen2(file->id, name, H5P_DEFAULT));
    rf_tensor whole;
    RF_TRY(
        rf_hdf5_tensor_of(rf_hdf5_type(rows->dtype), rf_hdf5_hold(H5Dget_space(dataset)), &whole));
    rf_strided_rows target = { first, rf_shape_rows(rows->shape), 1 };
    H5Dwrite(dataset, type, rf_hdf5_space(rows->shape), rf_hdf5_select(whole.shape, target),
             H5P_DEFAULT, rows->data);
    return RF_OK;
}

rf_status rf_hdf5_write_rows(rf_hdf5 *file, const char *name, int64_t first, const rf_tensor *rows)
{
    int64_t total = rf_tensor_count(rows) ? rf_shape_rows(rows->shape) : 0;
    int64_t step = rf_hdf5_rows_per_piece(rows);
    for (int64_t done = 0; done < total; done += step) {
        rf_tensor piece = { rows->dtype,
                            rf_shape_with_rows(rows->shape, RF_MIN(step, total - done)),
                            (char *)rows->data + (size_t)done * rf_tensor_row_bytes(rows) };
        rf_hdf5_enter();
        rf_status status = write_piece(file, name, first + done, rf_hdf5_type(piece.dtype), &piece);
        RF_TRY(rf_hdf5_leave(file, name, status));
    }
    return RF_OK;
}

rf_status rf_hdf5_write(rf_hdf5 *file, const char *name, const rf_tensor *tensor)
{
    RF_TRY(rf_hdf5_declare(file, name, tensor));
    return rf_hdf5_write_rows(file, name, 0, tensor);
}

static hid_t text_type(size_t size)
{
    hid_t type = rf_hdf5_hold(H5Tcopy(H5T_C_S1));
    H5Tset_size(type, size);
    H5Tset_cset(type, H5T_CSET_UTF8);
    return type;
}

rf_status rf_hdf5_declare_texts(rf_hdf5 *file, const char *name, const rf_tensor *whole)
{
    rf_shape shape = whole->shape;
    size_t size = (size_t)shape.dims[--shape.rank];
    rf_hdf5_enter();
    rf_status status = rf_hdf5_add_parents(file, name);
    add_dataset(file, name, text_type(size), shape, new_properties());
    return rf_hdf5_leave(file, name, status);
}

rf_status rf_hdf5_write_text_rows(rf_hdf5 *file, const char *name, int64_t first,
                                  const rf_tensor *rows)
{
    rf_tensor texts = *rows;
    size_t size = (size_t)texts.shape.dims[--texts.shape.rank];
    rf_hdf5_enter();
    return rf_hdf5_leave(file, name, write_piece(file, name, first, text_type(size), &texts));
}

rf_status rf_hdf5_write_text(rf_hdf5 *file, const char *name, const char *text)
{
    rf_hdf5_enter();
    rf_status status = rf_hdf5_add_parents(file, name);
    hid_t type = text_type(strlen(text) + 1);
    hid_t dataset = add_dataset(file, name, type, RF_SCALAR, new_properties());
    H5Dwrite(dataset, type, H5S_ALL, H5S_ALL, H5P_DEFAULT, text);
    return rf_hdf5_leave(file, name, status);
}

rf_status rf_hdf5_write_attribute(rf_hdf5 *file, const char *name, const char *key,
                                  const rf_tensor *tensor)
{
    rf_hdf5_enter();
    hid_t object = rf_hdf5_hold(H5Oopen(file->id, name, H5P_DEFAULT));
    hid_t type = rf_hdf5_type(tensor->dtype);
    hid_t attribute = rf_hdf5_hold(
        H5Acreate2(object, key, type, rf_hdf5_space(tensor->shape), H5P_DEFAULT, H5P_DEFAULT));
    if (rf_tensor_count(tensor))
        H5Awrite(attribute, type, tensor->data);
    return rf_hdf5_leave(file, key, RF_OK);
}

static rf_status map_part(rf_hdf5 *file, const char *name, const rf_tensor *whole,
                          const rf_hdf5_part *part, hid_t properties)
{
    rf_hdf5_enter();
    H5Pset_virtual(properties, rf_hdf5_select(whole->shape, part->rows), part->file.text, name,
                   rf_hdf5_space(rf_shape_with_rows(whole->shape, part->rows.count)));
    return rf_hdf5_leave(file, name, RF_OK);
}

rf_status rf_hdf5_join(rf_hdf5 *file, const char *name, const rf_tensor *whole,
                       const rf_hdf5_part *parts, size_t count)
{
    rf_hdf5_enter();
    hid_t properties = new_properties(); /* not held, as it outlasts one visit per part */
    rf_status status = rf_hdf5_leave(file, name, RF_OK);
    for (size_t i = 0; status == RF_OK && i < count; i++)
        if (parts[i].rows.count && rf_tensor_count(whole))
            status = map_part(file, name, whole, &parts[i], properties);

    rf_hdf5_enter();
    if (status != RF_OK)
        H5Pclose(properties);
    else
        status = declare(file, name, whole, properties);
    return rf_hdf5_leave(file, name, status);
}
