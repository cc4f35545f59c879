/* The file driver through which HDF5 writes.
 *
 * HDF5 does not survive a write that fails while it closes a file: it keeps the half-freed file,
 * and crashes on it when the process exits. So this driver reports success, and keeps the failure
 * in the sink for us to find. */
#include <errno.h>
#include <string.h>
#include <unistd.h>

#include "hdf5/calls.h"

#define DRIVER_NUMBER 397 /* from the range that HDF5 leaves unassigned */

typedef struct {
    H5FD_t base;
    rf_hdf5_sink *sink;
    haddr_t allocated, written; /* where each ends */
} sink_file;

static H5FD_t *open_file(const char *name, unsigned flags, hid_t access, haddr_t limit)
{
    (void)name, (void)flags, (void)limit;
    rf_hdf5_sink *const *sink = H5Pget_driver_info(access);
    sink_file *file = sink ? rf_alloc(1, sizeof *file) : NULL;
    if (file)
        file->sink = *sink;
    else if (sink)
        (*sink)->error = ENOMEM;
    return (H5FD_t *)file;
}

static herr_t close_file(H5FD_t *file)
{
    free(file);
    return 0;
}

static herr_t query_features(const H5FD_t *file, unsigned long *features)
{
    (void)file;
    *features = H5FD_FEAT_AGGREGATE_METADATA | H5FD_FEAT_AGGREGATE_SMALLDATA;
    return 0;
}

static haddr_t get_allocated(const H5FD_t *file, H5FD_mem_t kind)
{
    (void)kind;
    return ((const sink_file *)file)->allocated;
}

static herr_t set_allocated(H5FD_t *file, H5FD_mem_t kind, haddr_t end)
{
    (void)kind;
    ((sink_file *)file)->allocated = end;
    return 0;
}

static haddr_t get_written(const H5FD_t *file, H5FD_mem_t kind)
{
    (void)kind;
    return ((const sink_file *)file)->written;
}

/* HDF5 reads back what has dropped out of its cache, and expects zeros past the end. */
static herr_t read_bytes(H5FD_t *base, H5FD_mem_t kind, hid_t transfer, haddr_t at, size_t size,
                         void *data)
{
    (void)kind, (void)transfer;
    rf_hdf5_sink *sink = ((sink_file *)base)->sink;
    memset(data, 0, size);
    for (size_t done = 0; done < size;) {
        ssize_t count = pread(sink->fd, (char *)data + done, size - done, (off_t)(at + done));
        if (count > 0) {
            done += (size_t)count;
        } else if (count == 0) {
            break;
        } else if (errno != EINTR) {
            sink->error = errno;
            return -1;
        }
    }
    return 0;
}

static herr_t write_bytes(H5FD_t *base, H5FD_mem_t kind, hid_t transfer, haddr_t at, size_t size,
                          const void *data)
{
    (void)kind, (void)transfer;
    sink_file *file = (sink_file *)base;
    rf_hdf5_sink *sink = file->sink;
    for (size_t done = 0; done < size && !sink->error;) {
        ssize_t count =
            pwrite(sink->fd, (const char *)data + done, size - done, (off_t)(at + done));
        if (count > 0)
            done += (size_t)count;
        else if (count == 0 || errno != EINTR)
            sink->error = count == 0 ? EIO : errno;
    }
    file->written = RF_MAX(file->written, at + size);
    return 0;
}

static herr_t fit_to_allocated(H5FD_t *base, hid_t transfer, hbool_t closing)
{
    (void)transfer, (void)closing;
    sink_file *file = (sink_file *)base;
    if (!file->sink->error && ftruncate(file->sink->fd, (off_t)file->allocated) != 0)
        file->sink->error = errno;
    file->written = file->allocated;
    return 0;
}

static const H5FD_class_t driver_class = {
#ifdef H5FD_CLASS_VERSION
    .version = H5FD_CLASS_VERSION,
    .value = DRIVER_NUMBER,
#endif
    .name = "rankflow",
    .maxaddr = INT64_MAX,
    .fc_degree = H5F_CLOSE_WEAK,
    .fapl_size = sizeof(rf_hdf5_sink *),
    .open = open_file,
    .close = close_file,
    .query = query_features,
    .get_eoa = get_allocated,
    .set_eoa = set_allocated,
    .get_eof = get_written,
    .read = read_bytes,
    .write = write_bytes,
    .truncate = fit_to_allocated,
    .fl_map = H5FD_FLMAP_DICHOTOMY,
};

hid_t rf_hdf5_use_sink(hid_t access, rf_hdf5_sink *sink)
{
    hid_t driver = H5FDregister(&driver_class);
    H5Pset_driver(access, driver, &sink);
    return driver;
}
