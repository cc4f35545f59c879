#include "train/state/folder_lock.h"

#include <errno.h>
#include <sys/file.h>
#include <unistd.h>

#include "base/clock.h"
#include "train/state/run_files.h"

#define PATIENCE 1.5 /* seconds; the ranks of a killed mpirun take one to go */

static bool is_taken(FILE *file, int kind)
{
    return flock(fileno(file), kind | LOCK_NB) != 0 && errno == EWOULDBLOCK;
}

static int count_missing_folders(const char *folder)
{
    rf_path path;
    int count = 0;
    for (rf_status status = rf_path_format(&path, "%s", folder);
         status == RF_OK && !rf_path_exists(path.text) && errno == ENOENT; count++)
        status = rf_path_parent(path.text, &path);
    return count;
}

/* Errors: RF_ERR_STATE if another try may succeed. A job that is refused removes the file that it
 * locked, so the lock counts only while that file has its name. */
static rf_status try_to_take(const char *folder, rf_folder_lock *lock)
{
    lock->made_folders = RF_MAX(lock->made_folders, count_missing_folders(folder));
    rf_status status = rf_folder_create(folder);
    if (status != RF_OK)
        return rf_error_wrap(status, "cannot write to the run folder %s", folder);
    bool is_new = !rf_path_exists(lock->path.text);
    FILE *file = fopen(lock->path.text, "ae");
    if (!file && (errno != ENOENT || rf_path_exists(folder)))
        return rf_error_errno(RF_ERR_IO, "cannot write to the run folder %s", folder);
    if (file && !is_taken(file, LOCK_EX) && rf_path_is_open_as(lock->path.text, fileno(file))) {
        lock->file = file;
        lock->made_file = is_new;
        return RF_OK;
    }
    if (file)
        fclose(file);
    return rf_error(RF_ERR_STATE,
                    "the run folder %s is in use by another run; wait for it, or choose another "
                    "with --out",
                    folder);
}

/* The file holds its holder's attempt, if that has one. */
static rf_status sign(const rf_folder_lock *lock, rf_attempt attempt)
{
    int file = fileno(lock->file);
    bool is_blank = lseek(file, 0, SEEK_END) == 0 || ftruncate(file, 0) == 0;
    if (!is_blank || (attempt.number && (dprintf(file, "%s\n", rf_attempt_text(attempt).text) < 0 ||
                                         fsync(file) != 0)))
        return rf_error_errno(RF_ERR_IO, "cannot write %s", lock->path.text);
    return RF_OK;
}

rf_status rf_folder_lock_take(const char *folder, rf_attempt attempt, rf_folder_lock *lock)
{
    *lock = (rf_folder_lock){ 0 };
    RF_TRY(rf_path_format(&lock->path, "%s/" RF_RUN_LOCK_FILE, folder));
    double deadline = rf_now() + PATIENCE;
    rf_status status;
    while ((status = try_to_take(folder, lock)) == RF_ERR_STATE && rf_now() < deadline)
        rf_sleep(0.05);
    return status == RF_OK ? sign(lock, attempt) : status;
}

static FILE *open_to_read(const char *folder)
{
    rf_path path;
    return rf_path_format(&path, "%s/" RF_RUN_LOCK_FILE, folder) == RF_OK ? fopen(path.text, "re")
                                                                          : NULL;
}

rf_attempt rf_folder_lock_last_holder(const char *folder)
{
    FILE *file = open_to_read(folder);
    if (!file)
        return (rf_attempt){ 0 };
    char line[64];
    rf_attempt holder = rf_attempt_parse(fgets(line, sizeof line, file) ? line : "");
    fclose(file);
    return holder;
}

rf_status rf_folder_lock_break(const char *folder)
{
    rf_path path;
    RF_TRY(rf_path_format(&path, "%s/" RF_RUN_LOCK_FILE, folder));
    return rf_path_remove(path.text);
}

bool rf_folder_lock_is_in_place(const rf_folder_lock *lock)
{
    return lock->file && rf_path_is_open_as(lock->path.text, fileno(lock->file));
}

void rf_folder_lock_release(rf_folder_lock *lock, bool run_has_begun)
{
    if (!lock->file)
        return;
    bool tidies = !run_has_begun && lock->made_file && rf_folder_lock_is_in_place(lock);
    if (tidies)
        unlink(lock->path.text);
    fclose(lock->file);
    for (int i = 0; tidies && i < lock->made_folders; i++)
        tidies = rf_path_parent(lock->path.text, &lock->path) == RF_OK && !rmdir(lock->path.text);
    *lock = (rf_folder_lock){ 0 };
}

bool rf_run_folder_is_in_use(const char *folder)
{
    FILE *file = open_to_read(folder);
    if (!file)
        return false;
    bool held = is_taken(file, LOCK_SH);
    fclose(file);
    return held;
}
