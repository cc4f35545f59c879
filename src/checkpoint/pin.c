#include "checkpoint/pin.h"

#include <errno.h>
#include <sys/file.h>
#include <sys/stat.h>

#include "base/clock.h"
#include "base/file.h"
#include "checkpoint/format.h"

/* Seconds. A saver excludes readers for one rename, but an editor may do so for ever. */
#define PATIENCE 1.0

static rf_status locked_file(const char *path, rf_path *out)
{
    return rf_path_format(out, "%s%s", path, rf_path_is_folder(path) ? "/" RF_INDEX_FILE : "");
}

static rf_pin open_pin(const char *path, const char *mode)
{
    rf_path file;
    bool can = locked_file(path, &file) == RF_OK && !rf_path_is_stream(file.text);
    return (rf_pin){ can ? fopen(file.text, mode) : NULL };
}

static bool is_taken(const rf_pin *pin, int kind)
{
    return pin->file && flock(fileno(pin->file), kind | LOCK_NB) != 0 && errno == EWOULDBLOCK;
}

rf_pin rf_pin_take(const char *path)
{
    rf_pin pin = open_pin(path, "re");
    for (double deadline = rf_now() + PATIENCE; is_taken(&pin, LOCK_SH) && rf_now() < deadline;)
        rf_sleep(1e-3);
    return pin;
}

void rf_pin_release(rf_pin *pin)
{
    if (pin->file)
        fclose(pin->file);
    pin->file = NULL;
}

bool rf_pin_is_stale(const rf_pin *pin, const char *path)
{
    rf_path file;
    if (!pin->file)
        return lstat(path, &(struct stat){ 0 }) != 0 && errno == ENOENT;
    return locked_file(path, &file) == RF_OK && !rf_path_is_open_as(file.text, fileno(pin->file));
}

bool rf_pin_exclude(const char *path, rf_pin *out)
{
    *out = open_pin(path, "r+e"); /* NFS locks a file exclusively only for a writer */
    if (!is_taken(out, LOCK_EX))
        return true;
    rf_pin_release(out);
    return false;
}
