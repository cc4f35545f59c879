/* Reading strings, of fixed or variable length, and enumerations by their names. */
#include <string.h>

#include "hdf5/calls.h"

rf_status rf_hdf5_describe_texts(rf_hdf5 *file, const char *name, bool *has_texts, rf_shape *shape)
{
    rf_hdf5_enter();
    hid_t set = rf_hdf5_hold(H5Dopen2(file->id, name, H5P_DEFAULT));
    hid_t type = rf_hdf5_hold(H5Dget_type(set));
    H5T_class_t class = H5Tget_class(type);
    *has_texts =
        class == H5T_STRING || (class == H5T_ENUM && H5Tequal(type, rf_hdf5_type(RF_BOOL)) <= 0);
    return rf_hdf5_leave(file, name, rf_hdf5_shape_of(rf_hdf5_hold(H5Dget_space(set)), shape));
}

/* `stored` has `count` elements of `type`, as HDF5 has read them. */
static rf_status copy_strings(hid_t type, const char *stored, size_t count, rf_pool *pool,
                              const char **out)
{
    size_t size = H5Tget_size(type);
    bool is_variable = H5Tis_variable_str(type) > 0, fits = true;
    for (size_t i = 0; i < count; i++) {
        if (is_variable) {
            char *text;
            memcpy(&text, stored + i * size, sizeof text);
            out[i] = rf_pool_format(pool, "%s", text ? text : "");
            H5free_memory(text);
        } else {
            out[i] = rf_pool_format(pool, "%.*s", (int)RF_MIN(size, INT_MAX), stored + i * size);
        }
        fits &= out[i] != NULL;
    }
    return fits ? RF_OK : RF_ERR_MEMORY;
}

static rf_status name_members(hid_t type, const char *stored, size_t count, rf_pool *pool,
                              const char **out)
{
    size_t size = H5Tget_size(type);
    int n_members = H5Tget_nmembers(type);
    size_t members = (size_t)RF_MAX(n_members, 0);
    char *values = rf_pool_alloc(pool, members, size);
    const char **names = rf_pool_alloc(pool, members, sizeof *names);
    if (!values || !names)
        return RF_ERR_MEMORY;
    for (unsigned member = 0; member < members; member++) {
        char *name = H5Tget_member_name(type, member);
        names[member] = rf_pool_format(pool, "%s", name ? name : "");
        H5free_memory(name);
        if (!names[member])
            return RF_ERR_MEMORY;
        H5Tget_member_value(type, member, values + member * size);
    }
    for (size_t i = 0; i < count; i++) {
        size_t member = 0;
        while (member < members && memcmp(values + member * size, stored + i * size, size) != 0)
            member++;
        out[i] = member < members ? names[member] : ""; /* netCDF fills gaps with such values */
    }
    return RF_OK;
}

static rf_status read_text_rows(hid_t set, rf_rows rows, rf_pool *pool, const char **out)
{
    hid_t type = rf_hdf5_hold(H5Dget_type(set));
    rf_shape whole;
    RF_TRY(rf_hdf5_shape_of(rf_hdf5_hold(H5Dget_space(set)), &whole));
    rf_shape shape = rf_shape_with_rows(whole, rows.count);
    size_t count = (size_t)rf_shape_count(shape);
    char *stored = rf_pool_alloc(pool, count, H5Tget_size(type));
    if (!stored)
        return RF_ERR_MEMORY;
    hid_t selection = rf_hdf5_select(whole, (rf_strided_rows){ rows.first, rows.count, 1 });
    if (H5Dread(set, type, rf_hdf5_space(shape), selection, H5P_DEFAULT, stored) < 0)
        return RF_ERR_FORMAT;
    return (H5Tget_class(type) == H5T_ENUM ? name_members : copy_strings)(type, stored, count, pool,
                                                                          out);
}

rf_status rf_hdf5_read_text_rows(rf_hdf5 *file, const char *name, rf_rows rows, rf_pool *pool,
                                 const char **out)
{
    rf_hdf5_enter();
    hid_t set = rf_hdf5_hold(H5Dopen2(file->id, name, H5P_DEFAULT));
    return rf_hdf5_leave(file, name, read_text_rows(set, rows, pool, out));
}

static rf_status read_text_attribute(hid_t attribute, rf_pool *pool, const char **out)
{
    hid_t type = rf_hdf5_hold(H5Aget_type(attribute));
    if (H5Tget_class(type) != H5T_STRING ||
        H5Sget_simple_extent_npoints(rf_hdf5_hold(H5Aget_space(attribute))) != 1)
        return rf_error(RF_ERR_TYPE, "it is not one string");
    char *stored = rf_pool_alloc(pool, 1, H5Tget_size(type));
    if (!stored)
        return RF_ERR_MEMORY;
    return H5Aread(attribute, type, stored) < 0 ? RF_ERR_FORMAT
                                                : copy_strings(type, stored, 1, pool, out);
}

rf_status rf_hdf5_read_text_attribute(rf_hdf5 *file, const char *name, const char *key,
                                      rf_pool *pool, const char **out)
{
    rf_hdf5_enter();
    hid_t attribute = rf_hdf5_hold(H5Aopen_by_name(file->id, name, key, H5P_DEFAULT, H5P_DEFAULT));
    return rf_hdf5_leave(file, key, read_text_attribute(attribute, pool, out));
}
