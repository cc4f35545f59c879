/* Writing datasets, texts and attributes. */
#include <string.h>

#include "tensor/hdf5_calls.h"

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

static rf_status write_piece(rf_hdf5 *file, const char *name, int64_t first, const rf_tensor *rows)
{
    rf_hdf5_enter();
    hid_t dataset = rf_hdf5_hold(H5Dopen2(file->id, name, H5P_DEFAULT));
    hid_t type = rf_hdf5_type(rows->dtype);
    rf_tensor whole;
    rf_status status = rf_hdf5_tensor_of(type, rf_hdf5_hold(H5Dget_space(dataset)), &whole);
    rf_strided_rows target = { first, rf_shape_rows(rows->shape), 1 };
    if (status == RF_OK)
        H5Dwrite(dataset, type, rf_hdf5_space(rows->shape), rf_hdf5_select(whole.shape, target),
                 H5P_DEFAULT, rows->data);
    return rf_hdf5_leave(file, name, status);
}

rf_status rf_hdf5_write_rows(rf_hdf5 *file, const char *name, int64_t first, const rf_tensor *rows)
{
    int64_t total = rf_tensor_count(rows) ? rf_shape_rows(rows->shape) : 0;
    int64_t step = rf_hdf5_rows_per_piece(rows);
    for (int64_t done = 0; done < total; done += step) {
        rf_tensor piece = { rows->dtype,
                            rf_shape_with_rows(rows->shape, RF_MIN(step, total - done)),
                            (char *)rows->data + (size_t)done * rf_tensor_row_bytes(rows) };
        RF_TRY(write_piece(file, name, first + done, &piece));
    }
    return RF_OK;
}

rf_status rf_hdf5_write(rf_hdf5 *file, const char *name, const rf_tensor *tensor)
{
    RF_TRY(rf_hdf5_declare(file, name, tensor));
    return rf_hdf5_write_rows(file, name, 0, tensor);
}

rf_status rf_hdf5_write_text(rf_hdf5 *file, const char *name, const char *text)
{
    rf_hdf5_enter();
    rf_status status = rf_hdf5_add_parents(file, name);
    hid_t type = rf_hdf5_hold(H5Tcopy(H5T_C_S1));
    H5Tset_size(type, strlen(text) + 1);
    H5Tset_cset(type, H5T_CSET_UTF8);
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
