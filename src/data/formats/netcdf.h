/* The attributes by which netCDF-4 and other HDF5 files say what their stored numbers mean, as the
 * CF conventions define them: scale_factor, add_offset, _Unsigned, _FillValue, missing_value and
 * the valid range. */
#ifndef RF_DATA_FORMATS_NETCDF_H
#define RF_DATA_FORMATS_NETCDF_H

#include "data/elements.h"
#include "hdf5/file.h"

#define RF_MAX_MISSING_VALUES 8

/* When zeroed, it changes nothing. */
typedef struct rf_packing {
    rf_dtype dtype; /* of the unpacked values, a float */
    double scale, offset;
    double wrap; /* is added to a negative number that stands for an unsigned one */
    double missing[2 * RF_MAX_MISSING_VALUES]; /* each as stored, and as written */
    size_t n_missing;
    double least, most; /* of the valid numbers, after `wrap` */
} rf_packing;

/* `stored` describes the dataset as it is read, which may be wider than `in_file`. Integers that
 * are not packed, and have no gap, stay integers. */
rf_status rf_netcdf_read_packing(rf_hdf5 *file, const char *name, rf_tensor stored,
                                 rf_element_type in_file, rf_packing *out);

/* Takes the stored numbers, as floats, and gives what they mean. A missing one becomes NaN. */
void rf_packing_apply(const rf_packing *packing, const rf_tensor *values);

#endif
