/* Preloaded by test_damage.py, to watch or disturb the calls that make a file durable. Set by the
 * environment:
 *
 *   FS_LOG       a file that gets a line for each such call
 *   FS_LISTINGS  a file that gets a line for each folder that is listed
 *   FS_KILL_AT   the number of the call before which the process is killed
 *   FS_STOP_AT   the process is stopped once a rename has given something this name
 *   FS_SIMPLE    refuse locks, hard links and swaps of folders, as some network file systems do */
#include <dirent.h>
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <unistd.h>

#define REAL(name) ((__typeof__(&(name)))dlsym(RTLD_NEXT, #name))

static void append(const char *log, const char *call, const char *path, const char *other)
{
    int fd = log ? open(log, O_WRONLY | O_CREAT | O_APPEND, 0666) : -1;
    if (fd >= 0) {
        dprintf(fd, "%s %s %s\n", call, path, other);
        close(fd);
    }
}

static void note(const char *call, const char *path, const char *other)
{
    static atomic_long calls;
    const char *last = getenv("FS_KILL_AT");
    if (last && ++calls == strtol(last, NULL, 10))
        raise(SIGKILL);
    append(getenv("FS_LOG"), call, path, other);
}

static int refuse(const char *call, int cause)
{
    note("refused", call, "");
    errno = cause;
    return -1;
}

int fsync(int fd)
{
    char proc[32], path[PATH_MAX] = "";
    snprintf(proc, sizeof proc, "/proc/self/fd/%d", fd);
    if (readlink(proc, path, sizeof path - 1) > 0)
        note("fsync", path, "");
    return REAL(fsync)(fd);
}

int rename(const char *old, const char *new)
{
    note("rename", old, new);
    int result = REAL(rename)(old, new);
    const char *stop_at = getenv("FS_STOP_AT");
    if (stop_at && strcmp(basename(new), stop_at) == 0)
        raise(SIGSTOP);
    return result;
}

int renameat2(int oldfd, const char *old, int newfd, const char *new, unsigned flags)
{
    if (getenv("FS_SIMPLE"))
        return refuse("renameat2", EINVAL);
    note("rename", old, new);
    return REAL(renameat2)(oldfd, old, newfd, new, flags);
}

int link(const char *from, const char *to)
{
    if (getenv("FS_SIMPLE"))
        return refuse("link", EPERM);
    note("link", from, to);
    return REAL(link)(from, to);
}

int remove(const char *filename)
{
    note("remove", filename, "");
    return REAL(remove)(filename);
}

DIR *opendir(const char *name)
{
    append(getenv("FS_LISTINGS"), "opendir", name, "");
    return REAL(opendir)(name);
}

int flock(int fd, int operation)
{
    return getenv("FS_SIMPLE") ? refuse("flock", ENOLCK) : REAL(flock)(fd, operation);
}
