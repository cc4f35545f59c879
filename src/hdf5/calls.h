/* What the files behind hdf5/file.h share.
 *
 * HDF5 is called only between rf_hdf5_enter() and rf_hdf5_leave(). The first of its errors in
 * between is kept, and a call on a failed handle just fails too. So calls are chained unchecked,
 * as graph builders are. */
#ifndef RF_HDF5_CALLS_H
#define RF_HDF5_CALLS_H

#include <hdf5.h>

#include "base/file.h"
#include "hdf5/file.h"

/* Where a new file's bytes go. */
typedef struct rf_hdf5_sink {
    int fd;    /* -1 for a file that is being read */
    int error; /* errno of the first failure, which HDF5 is never told of */
} rf_hdf5_sink;

struct rf_hdf5 {
    hid_t id, driver;
    rf_hdf5_sink sink;
    rf_path path;
};

void rf_hdf5_enter(void);

/* Returns the sink's failure, or HDF5's, or else `status`, with the path and `name` (or NULL) put
 * before the message. */
rf_status rf_hdf5_leave(const rf_hdf5 *file, const char *name, rf_status status);

/* Returns `id`, and closes it on leaving. */
hid_t rf_hdf5_hold(hid_t id);

bool rf_hdf5_failed(void);

/* Drops HDF5's error, where it was expected or we can say it better. */
void rf_hdf5_forgive(void);

/* Creates those groups above `name` that are missing. */
rf_status rf_hdf5_add_parents(const rf_hdf5 *file, const char *name);

/* Makes the file access list write to `sink`. Unregister the result once the file is closed. */
hid_t rf_hdf5_use_sink(hid_t access, rf_hdf5_sink *sink);

/* ---- Types and shapes. The handles that these return are held. ---- */

hid_t rf_hdf5_type(rf_dtype dtype);
hid_t rf_hdf5_space(rf_shape shape);

/* A space of `shape` in which only `rows` are selected. */
hid_t rf_hdf5_select(rf_shape shape, rf_strided_rows rows);

rf_status rf_hdf5_shape_of(hid_t space, rf_shape *out);
rf_status rf_hdf5_tensor_of(hid_t type, hid_t space, rf_tensor *out);

#endif
