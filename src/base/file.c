#include "base/file.h"

#include <errno.h>
#include <fcntl.h>
#include <ftw.h>
#include <libgen.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/memory.h"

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

bool rf_path_exists(const char *path)
{
    return access(path, F_OK) == 0;
}

bool rf_path_is_same(const char *a, const char *b)
{
    struct stat x, y;
    return stat(a, &x) == 0 && stat(b, &y) == 0 && x.st_dev == y.st_dev && x.st_ino == y.st_ino;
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

rf_status rf_file_write(const char *path, const void *data, size_t size)
{
    rf_path draft;
    RF_TRY(rf_path_format(&draft, "%s.partial", path));
    FILE *file = fopen(draft.text, "wbe");
    if (!file)
        return rf_error_errno(RF_ERR_IO, "cannot write %s", path);
    bool written = fwrite(data, 1, size, file) == size;
    written &= fclose(file) == 0;
    rf_status status = written ? rf_path_commit(draft.text, path)
                               : rf_error_errno(RF_ERR_IO, "cannot write %s", path);
    if (status != RF_OK)
        unlink(draft.text);
    return status;
}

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
