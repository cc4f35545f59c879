#include "summary/log_file.h"

#include <stdio_ext.h>
#include <unistd.h>

#include "base/text.h"

rf_status rf_log_file_open(const char *path, off_t kept, rf_log_file *out)
{
    *out = (rf_log_file){ 0 };
    RF_TRY(rf_path_format(&out->path, "%s", path));
    out->stream = fopen(path, "ae");
    rf_status status = out->stream ? rf_log_file_cut(out, kept)
                                   : rf_error_errno(RF_ERR_IO, "cannot write %s", path);
    if (status != RF_OK)
        rf_log_file_close(out);
    return status;
}

rf_status rf_log_file_cut(rf_log_file *file, off_t kept)
{
    if (ftruncate(fileno(file->stream), kept) != 0)
        return rf_error_errno(RF_ERR_IO, "cannot write %s", file->path.text);
    file->whole = kept;
    return RF_OK;
}

void rf_log_file_close(rf_log_file *file)
{
    if (file->stream)
        fclose(file->stream);
    file->stream = NULL;
}

rf_status rf_log_file_commit(rf_log_file *file)
{
    int fd = fileno(file->stream);
    if (fflush(file->stream) == 0 && !ferror(file->stream)) {
        file->whole = lseek(fd, 0, SEEK_CUR);
        return RF_OK;
    }
    rf_status status = rf_error_errno(RF_ERR_IO, "cannot write %s", file->path.text);
    __fpurge(file->stream);
    if (ftruncate(fd, file->whole) == 0) /* otherwise, all later entries fail too */
        clearerr(file->stream);
    return status;
}

void rf_warn_once(rf_status status, bool *warned)
{
    if (status != RF_OK && !*warned)
        rf_report("warning: %s; training goes on", rf_error_message());
    *warned |= status != RF_OK;
}
