#include "data/scratch.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdlib.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/file.h"

#define PATIENCE_SECONDS 30.0 /* with a file that has stopped growing */
#define POLL_SECONDS 0.005

static const char *folder(void)
{
    const char *chosen = getenv("TMPDIR");
    return chosen && *chosen ? chosen : "/tmp";
}

static rf_status cannot_write(void)
{
    return rf_error_errno(
        RF_ERR_IO, "cannot unpack the data into %s (TMPDIR chooses another folder)", folder());
}

rf_status rf_scratch_append(int fd, const void *data, size_t size)
{
    for (size_t done = 0; done < size;) {
        ssize_t count = write(fd, (const char *)data + done, size - done);
        if (count < 0 && errno != EINTR)
            return cannot_write();
        done += (size_t)RF_MAX(count, 0);
    }
    return RF_OK;
}

/* Fails for a file that is not ours alone, without locks, and if the lock's holder is stuck. */
static bool lock(int fd, struct stat *info)
{
    off_t size = -1;
    for (double deadline = RF_NEVER; rf_now() < deadline; rf_sleep(POLL_SECONDS)) {
        bool locked = flock(fd, LOCK_EX | LOCK_NB) == 0;
        if ((!locked && errno != EWOULDBLOCK) || fstat(fd, info) != 0 || !S_ISREG(info->st_mode) ||
            info->st_uid != geteuid() || info->st_nlink > 1)
            return false;
        if (locked)
            return true;
        if (info->st_size != size)
            deadline = rf_now() + PATIENCE_SECONDS;
        size = info->st_size;
    }
    return false;
}

static rf_status fill_alone(rf_scratch_filler *fill, const void *context, int *fd)
{
    rf_path path;
    RF_TRY(rf_path_format(&path, "%s/rankflow-XXXXXX", folder()));
    *fd = mkostemp(path.text, O_CLOEXEC);
    if (*fd < 0)
        return cannot_write();
    unlink(path.text);
    return fill(context, *fd);
}

rf_status rf_scratch_open(uint64_t key, size_t size, rf_scratch_filler *fill, const void *context,
                          int *fd)
{
    rf_path path;
    RF_TRY(rf_path_format(&path, "%s/rankflow-%u-%016" PRIx64, folder(), geteuid(), key));
    struct stat info;
    *fd = open(path.text, O_RDWR | O_CREAT | O_NOFOLLOW | O_CLOEXEC, 0600);
    if (*fd < 0 || !lock(*fd, &info)) {
        if (*fd >= 0)
            close(*fd);
        return fill_alone(fill, context, fd);
    }
    rf_status status = RF_OK;
    if (info.st_nlink || (size_t)info.st_size != size) /* it is new, or its filler did not finish */
        status = ftruncate(*fd, 0) == 0 ? fill(context, *fd) : cannot_write();
    if (info.st_nlink)
        unlink(path.text);
    flock(*fd, LOCK_UN);
    return status;
}
