#include "base/file.h"

#include <errno.h>
#include <fcntl.h>
#include <ftw.h>
#include <libgen.h>
#include <linux/magic.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/vfs.h>
#include <unistd.h>

#include "base/memory.h"

#define MOST_LINKS 40 /* in a chain, as in Linux */

rf_status rf_path_format(rf_path *out, const char *format, ...)
{
    rf_path path;
    va_list args;
    va_start(args, format);
    int length = vsnprintf(path.text, sizeof path.text, format, args);
    va_end(args);
    if (length < 0 || (size_t)length >= sizeof path.text)
        return rf_error(RF_ERR_IO, "path is too long: %.100s...", path.text);
    *out = path;
    return RF_OK;
}

rf_status rf_path_absolute(const char *base, const char *path, rf_path *out)
{
    if (path[0] == '/')
        return rf_path_format(out, "%s", path);
    if (base && base[0] == '/')
        return rf_path_format(out, "%s/%s", base, path);
    rf_path current;
    if (!getcwd(current.text, sizeof current.text))
        return rf_error_errno(RF_ERR_IO, "cannot find the current folder");
    if (!base || strcmp(base, ".") == 0)
        return rf_path_format(out, "%s/%s", current.text, path);
    return rf_path_format(out, "%s/%s/%s", current.text, base, path);
}

rf_status rf_path_parent(const char *path, rf_path *out)
{
    rf_path copy;
    RF_TRY(rf_path_format(&copy, "%s", path));
    return rf_path_format(out, "%s", dirname(copy.text));
}

const char *rf_path_name(const char *path)
{
    const char *slash = strrchr(path, '/');
    return slash ? slash + 1 : path;
}

/* Follows the links in the path's last part. It stops at a link in /proc, which stands for a file
 * that some process has open, and not for a name. */
static rf_status follow_links(const char *path, rf_path *out, bool *is_descriptor)
{
    RF_TRY(rf_path_format(out, "%s", path));
    for (int links = 0; links < MOST_LINKS; links++) {
        rf_path folder, link = { "" };
        struct statfs system;
        RF_TRY(rf_path_parent(out->text, &folder));
        *is_descriptor = statfs(folder.text, &system) == 0 && system.f_type == PROC_SUPER_MAGIC;
        if (*is_descriptor || readlink(out->text, link.text, sizeof link.text - 1) < 0)
            return RF_OK;
        RF_TRY(rf_path_absolute(folder.text, link.text, out));
    }
    errno = ELOOP;
    return rf_error_errno(RF_ERR_IO, "cannot write %s", path);
}

rf_status rf_path_resolve(const char *path, rf_path *out)
{
    if (realpath(path, out->text))
        return RF_OK;
    rf_path end, folder, real;
    RF_TRY(follow_links(path, &end, &(bool){ false }));
    RF_TRY(rf_path_parent(end.text, &folder));
    if (!realpath(folder.text, real.text))
        return rf_error_errno(RF_ERR_IO, "cannot write %s", path);
    return rf_path_format(out, "%s/%s", real.text[1] ? real.text : "", rf_path_name(end.text));
}

bool rf_path_is_stream(const char *path)
{
    struct stat info;
    if (stat(path, &info) != 0 || S_ISDIR(info.st_mode))
        return false;
    rf_path end;
    bool is_descriptor = false;
    return !S_ISREG(info.st_mode) ||
           (follow_links(path, &end, &is_descriptor) == RF_OK && is_descriptor);
}

bool rf_path_exists(const char *path)
{
    return access(path, F_OK) == 0;
}

bool rf_path_is_same(const char *a, const char *b)
{
    struct stat x, y;
    return stat(a, &x) == 0 && stat(b, &y) == 0 && x.st_dev == y.st_dev && x.st_ino == y.st_ino;
}

bool rf_path_is_open_as(const char *path, int fd)
{
    struct stat x, y;
    return stat(path, &x) == 0 && fstat(fd, &y) == 0 && x.st_dev == y.st_dev &&
           x.st_ino == y.st_ino;
}

bool rf_path_is_folder(const char *path)
{
    struct stat info;
    return stat(path, &info) == 0 && S_ISDIR(info.st_mode);
}

/* A power cut must not lose the folder, and with it files that were synced. */
static rf_status create_one(const char *path)
{
    if (rf_path_is_folder(path))
        return RF_OK;
    if (mkdir(path, 0777) == 0) {
        rf_path parent;
        if (rf_path_parent(path, &parent) == RF_OK)
            (void)rf_path_sync(parent.text); /* which we may be unable to read */
        return RF_OK;
    }
    int cause = errno == EEXIST ? ENOTDIR : errno;
    if (rf_path_is_folder(path)) /* another rank may just have made it */
        return RF_OK;
    errno = cause;
    return rf_error_errno(RF_ERR_IO, "cannot create the folder %s", path);
}

rf_status rf_folder_create(const char *path)
{
    rf_path prefix;
    RF_TRY(rf_path_format(&prefix, "%s", path));
    for (char *end = prefix.text + (path[0] == '/');; end++) {
        char kept = *end;
        if (kept && kept != '/')
            continue;
        *end = '\0';
        RF_TRY(create_one(prefix.text));
        if (!kept)
            return RF_OK;
        *end = kept;
    }
}

static int remove_entry(const char *path, const struct stat *info, int kind, struct FTW *walk)
{
    (void)info, (void)kind, (void)walk;
    return remove(path);
}

rf_status rf_path_remove(const char *path)
{
    if (nftw(path, remove_entry, 16, FTW_DEPTH | FTW_PHYS) != 0 && errno != ENOENT)
        return rf_error_errno(RF_ERR_IO, "cannot remove %s", path);
    return RF_OK;
}

rf_status rf_path_sync(const char *path)
{
    int fd = open(path, O_RDONLY | O_CLOEXEC);
    if (fd < 0)
        return rf_error_errno(RF_ERR_IO, "cannot open %s", path);
    rf_status status = RF_OK;
    if (fsync(fd) != 0 && errno != EINVAL) /* some file systems cannot sync a folder */
        status = rf_error_errno(RF_ERR_IO, "cannot write %s", path);
    close(fd);
    return status;
}

rf_status rf_path_commit(const char *draft, const char *path)
{
    rf_path parent;
    RF_TRY(rf_path_parent(path, &parent));
    RF_TRY(rf_path_sync(draft));
    if (rename(draft, path) != 0)
        return rf_error_errno(RF_ERR_IO, "cannot rename %s to %s", draft, path);
    return rf_path_sync(parent.text);
}

/* ---- Drafts ---- */

/* A name that is taken may be another writer's draft, or a file of the user's. */
static int create_beside(const char *target, rf_path *out)
{
    for (int copy = 1;; copy++) {
        errno = ENAMETOOLONG;
        if ((copy == 1 ? rf_path_format(out, "%s" RF_DRAFT_SUFFIX, target)
                       : rf_path_format(out, "%s.%d" RF_DRAFT_SUFFIX, target, copy)) != RF_OK)
            return -1;
        int fd = open(out->text, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
        if (fd >= 0 || errno != EEXIST)
            return fd;
    }
}

static int create_temporary(rf_path *out)
{
    const char *folder = getenv("TMPDIR");
    if (rf_path_format(out, "%s/rankflow-XXXXXX", folder && *folder ? folder : "/tmp") != RF_OK)
        return -1;
    return mkostemp(out->text, O_CLOEXEC);
}

rf_status rf_file_draft_begin(const char *target, rf_links links, rf_file_draft *out)
{
    *out = (rf_file_draft){ .is_stream = links == RF_FOLLOW_LINKS && rf_path_is_stream(target) };
    if (links == RF_FOLLOW_LINKS && !out->is_stream)
        RF_TRY(follow_links(target, &out->target, &(bool){ false }));
    else
        RF_TRY(rf_path_format(&out->target, "%s", target));
    struct stat old;
    bool replaces = !out->is_stream && stat(target, &old) == 0;
    if (replaces && S_ISDIR(old.st_mode))
        return rf_error(RF_ERR_IO, "cannot write %s: it is a folder, not a file", target);

    rf_path path;
    int fd = out->is_stream ? create_temporary(&path) : create_beside(out->target.text, &path);
    if (fd < 0)
        return rf_error_errno(RF_ERR_IO, "cannot write %s", out->is_stream ? path.text : target);
    if (replaces) /* not every file system has permissions */
        (void)fchmod(fd, (old.st_mode & ACCESSPERMS) | S_IRUSR | S_IWUSR);
    close(fd);
    out->path = path;
    return RF_OK;
}

/* Opening /dev/stdout again would give a position of its own, and what we print would overlap. */
static FILE *open_stream(const char *path)
{
    fflush(stdout);
    for (int fd = STDOUT_FILENO; fd <= STDERR_FILENO; fd++)
        if (rf_path_is_open_as(path, fd))
            return fdopen(fcntl(fd, F_DUPFD_CLOEXEC, 0), "wb");
    return fopen(path, "abe");
}

static rf_status copy_to_stream(rf_file_draft *draft)
{
    FILE *from = fopen(draft->path.text, "rbe");
    if (!from)
        return rf_error_errno(RF_ERR_IO, "cannot read %s", draft->path.text);
    unlink(draft->path.text); /* now, since a closed pipe may end this process */
    FILE *to = open_stream(draft->target.text);
    bool written = to != NULL;
    char bytes[BUFSIZ];
    while (written && !feof(from)) {
        size_t count = fread(bytes, 1, sizeof bytes, from);
        written = !ferror(from) && fwrite(bytes, 1, count, to) == count;
    }
    written &= !to || fclose(to) == 0;
    rf_status status =
        written ? RF_OK : rf_error_errno(RF_ERR_IO, "cannot write %s", draft->target.text);
    fclose(from);
    return status;
}

rf_status rf_file_draft_finish(rf_file_draft *draft, rf_status status)
{
    if (!draft->path.text[0])
        return status;
    if (status == RF_OK)
        status = draft->is_stream ? copy_to_stream(draft)
                                  : rf_path_commit(draft->path.text, draft->target.text);
    if (status != RF_OK)
        unlink(draft->path.text);
    draft->path.text[0] = '\0';
    return status;
}

rf_status rf_file_replace(const char *path, rf_links links, const void *data, size_t size)
{
    rf_file_draft draft;
    RF_TRY(rf_file_draft_begin(path, links, &draft));
    FILE *file = fopen(draft.path.text, "wbe");
    bool written = file && fwrite(data, 1, size, file) == size;
    written &= !file || fclose(file) == 0;
    return rf_file_draft_finish(
        &draft, written ? RF_OK : rf_error_errno(RF_ERR_IO, "cannot write %s", path));
}

rf_status rf_file_write(const char *path, const void *data, size_t size)
{
    return rf_file_replace(path, RF_FOLLOW_LINKS, data, size);
}

/* ---- Reading ---- */

rf_status rf_file_read(const char *path, size_t limit, char **data, size_t *size)
{
    FILE *file = fopen(path, "rbe");
    if (!file)
        return rf_error_errno(RF_ERR_IO, "cannot read %s", path);
    RF_VECTOR(char) bytes = { 0 };
    rf_status status = RF_OK;
    do {
        if (!rf_reserve(&bytes.at, &bytes.capacity, bytes.count + BUFSIZ + 1, 1)) {
            status = RF_ERR_MEMORY;
            break;
        }
        bytes.count += fread(bytes.at + bytes.count, 1, BUFSIZ, file);
        bytes.at[bytes.count] = '\0';
        if (ferror(file))
            status = rf_error_errno(RF_ERR_IO, "cannot read %s", path);
        else if (bytes.count > limit)
            status = rf_error(RF_ERR_IO, "%s is larger than the limit of %zu bytes", path, limit);
    } while (status == RF_OK && !feof(file));
    fclose(file);
    if (status != RF_OK) {
        free(bytes.at);
        return status;
    }
    *data = bytes.at;
    *size = bytes.count;
    return RF_OK;
}
