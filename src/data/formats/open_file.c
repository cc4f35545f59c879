#include "data/formats/open_file.h"

#include <errno.h>
#include <fcntl.h>
#include <unistd.h>

rf_status rf_open_file_share(rf_open_file *file, int fd)
{
    rf_open_file_close(file);
    file->fd = fcntl(fd, F_DUPFD_CLOEXEC, 0);
    if (file->fd < 0 || fstat(file->fd, &file->info) != 0)
        return rf_error_errno(RF_ERR_IO, "cannot read %s", file->path);
    return RF_OK;
}

void rf_open_file_close(rf_open_file *file)
{
    if (file->fd >= 0)
        close(file->fd);
    file->fd = -1;
}

rf_status rf_open_file_read(const rf_open_file *file, int64_t offset, void *data, size_t size)
{
    for (size_t done = 0; done < size;) {
        ssize_t count = pread(file->fd, (char *)data + done, size - done, offset + (int64_t)done);
        if (count < 0 && errno != EINTR)
            return rf_error_errno(RF_ERR_IO, "cannot read %s", file->path);
        if (count == 0)
            return rf_open_file_changed(file);
        done += (size_t)RF_MAX(count, 0);
    }
    return RF_OK;
}

bool rf_same_version(const struct stat *a, const struct stat *b)
{
    return a->st_dev == b->st_dev && a->st_ino == b->st_ino && a->st_size == b->st_size &&
           a->st_mtim.tv_sec == b->st_mtim.tv_sec && a->st_mtim.tv_nsec == b->st_mtim.tv_nsec;
}

rf_status rf_open_file_check(const rf_open_file *file, struct stat *now)
{
    struct stat info;
    if (fstat(file->fd, &info) != 0)
        return rf_error_errno(RF_ERR_IO, "cannot read %s", file->path);
    if (now)
        *now = info;
    return rf_same_version(&file->info, &info) ? RF_OK : rf_open_file_changed(file);
}

rf_status rf_open_file_changed(const rf_open_file *file)
{
    return rf_error(
        RF_ERR_IO,
        "%s has changed while it was being read; put it back as it was, or give the job "
        "a copy that nothing writes to",
        file->path);
}
