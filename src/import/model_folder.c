#include "import/model_folder.h"

#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

static bool is_under(const char *path, const char *folder)
{
    size_t length = strlen(folder);
    return strncmp(path, folder, length) == 0 && (length == 1 || path[length] == '/');
}

/* Each file in REPOSITORY/snapshots/REVISION is a link to one in REPOSITORY/blobs. */
static bool is_blob_of(const char *path, const char *folder)
{
    const char *name = rf_path_name(path);
    size_t length = (size_t)(name - path), tail = strlen("/blobs/");
    return length >= tail && strncmp(name - tail, "/blobs/", tail) == 0 &&
           strncmp(folder, path, length - tail) == 0 &&
           strncmp(folder + length - tail, "/snapshots/", strlen("/snapshots/")) == 0;
}

rf_status rf_model_folder_find(const char *folder, const char *name, rf_path *out)
{
    rf_path real, path;
    if (!realpath(folder, real.text))
        return rf_error_errno(RF_ERR_IO, "cannot open %s", folder);
    RF_TRY(rf_path_format(&path, "/%s/", name));
    if (name[0] == '/' || strstr(path.text, "/../"))
        return rf_error(RF_ERR_FORMAT, "\"%s\" is outside the model's folder", name);
    RF_TRY(rf_path_format(&path, "%s/%s", folder, name));
    struct stat facts;
    if (!realpath(path.text, out->text) || stat(out->text, &facts) != 0)
        return rf_error_errno(RF_ERR_IO, "cannot open %s", path.text);
    if (!is_under(out->text, real.text) && !is_blob_of(out->text, real.text))
        return rf_error(RF_ERR_FORMAT,
                        "%s links to %s, which is outside the model's folder; if that file is the "
                        "model's, copy it in",
                        path.text, out->text);
    return S_ISREG(facts.st_mode) ? RF_OK
                                  : rf_error(RF_ERR_FORMAT, "%s is no regular file", path.text);
}
