#include "summary/event_file.h"

#include <dirent.h>
#include <endian.h>
#include <inttypes.h>
#include <string.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

#include "base/crc32c.h"

/* Readers take a folder's files in the order of their names, which hold the time. */
#define PREFIX "events.out.tfevents."
#define SUFFIX ".rankflow"
#define MICROSECONDS 1000000

#define FILE_VERSION "brain.Event:2"
#define SESSION_START 1

/* ---- Records ---- */

typedef struct __attribute__((packed)) {
    uint64_t length;
    uint32_t checksum;
} record_head;

static record_head head_for(size_t size)
{
    uint64_t length = htole64(size);
    return (record_head){ length, rf_masked_crc32c(&length, sizeof length) };
}

static int64_t microseconds_now(void)
{
    struct timespec now;
    clock_gettime(CLOCK_REALTIME, &now);
    return (int64_t)now.tv_sec * MICROSECONDS + now.tv_nsec / 1000;
}

rf_status rf_event_file_add(rf_event_file *file, RfEvents__Event *event, int64_t step)
{
    event->has_wall_time = event->has_step = true;
    event->wall_time = (double)microseconds_now() / MICROSECONDS;
    event->step = step;
    size_t size = rf_events__event__get_packed_size(event);
    if (!rf_reserve(&file->packed.at, &file->packed.capacity, size, 1))
        return RF_ERR_MEMORY;
    rf_events__event__pack(event, file->packed.at);

    record_head head = head_for(size);
    uint32_t tail = rf_masked_crc32c(file->packed.at, size);
    fwrite(&head, sizeof head, 1, file->log.stream);
    fwrite(file->packed.at, 1, size, file->log.stream);
    fwrite(&tail, sizeof tail, 1, file->log.stream);
    return rf_log_file_commit(&file->log);
}

/* ---- Purging ---- */

/* Reads into the file's buffer. *event is NULL at the end, and at a record that is damaged. */
static rf_status read_event(rf_event_file *file, FILE *stream, off_t file_size,
                            RfEvents__Event **event)
{
    *event = NULL;
    record_head head;
    if (fread(&head, sizeof head, 1, stream) != 1)
        return RF_OK;
    size_t size = le64toh(head.length);
    if (head.checksum != head_for(size).checksum || size > (size_t)file_size)
        return RF_OK;
    if (!rf_reserve(&file->packed.at, &file->packed.capacity, size + 1, 1))
        return RF_ERR_MEMORY;
    uint32_t tail;
    if (fread(file->packed.at, 1, size, stream) == size &&
        fread(&tail, sizeof tail, 1, stream) == 1 &&
        tail == rf_masked_crc32c(file->packed.at, size))
        *event = rf_events__event__unpack(NULL, size, file->packed.at);
    return RF_OK;
}

/* Finds the end of the last summary before the first one at `step` or later. */
static rf_status find_kept(rf_event_file *file, FILE *stream, off_t size, int64_t step, off_t *kept)
{
    for (bool goes_on = true; goes_on;) {
        RfEvents__Event *event;
        RF_TRY(read_event(file, stream, size, &event));
        goes_on = event && (!event->summary || event->step < step);
        if (goes_on && event->summary)
            *kept = ftello(stream);
        rf_events__event__free_unpacked(event, NULL);
    }
    return RF_OK;
}

/* Readers differ in what they make of a restart, so the files themselves are cut. */
static rf_status purge(rf_event_file *file, const char *path, int64_t step)
{
    FILE *stream = fopen(path, "rbe");
    struct stat info;
    off_t kept = 0;
    bool is_open = stream && fstat(fileno(stream), &info) == 0;
    rf_status status = is_open ? find_kept(file, stream, info.st_size, step, &kept) : RF_OK;
    if (status == RF_OK && (!is_open || ferror(stream)))
        status = rf_error_errno(RF_ERR_IO, "cannot read %s", path);
    if (stream)
        fclose(stream);
    if (status == RF_OK && (kept ? truncate(path, kept) : unlink(path)) != 0)
        return rf_error_errno(RF_ERR_IO, "cannot write %s", path);
    return status;
}

/* ---- Creating ---- */

/* The time in the name of a file of ours; -1 for any other. */
static int64_t stamp_of(const char *name)
{
    size_t length = strlen(name);
    if (length < sizeof PREFIX + sizeof SUFFIX || strncmp(name, PREFIX, sizeof PREFIX - 1) != 0 ||
        strcmp(name + length - (sizeof SUFFIX - 1), SUFFIX) != 0)
        return -1;
    char *end;
    int64_t seconds = strtoll(name + sizeof PREFIX - 1, &end, 10);
    int64_t fraction = *end == '.' ? strtoll(end + 1, NULL, 10) : -1;
    bool fits = seconds >= 0 && seconds < INT64_MAX / MICROSECONDS / 2 && fraction >= 0 &&
                fraction < MICROSECONDS;
    return fits ? seconds * MICROSECONDS + fraction : -1;
}

/* Raises *stamp above those of earlier files, whose host's clock may have been ahead. */
static rf_status visit_earlier(rf_event_file *file, const char *folder, int64_t purge_step,
                               int64_t *stamp)
{
    DIR *entries = opendir(folder);
    if (!entries)
        return rf_error_errno(RF_ERR_IO, "cannot read the folder %s", folder);
    rf_status status = RF_OK;
    for (const struct dirent *entry; status == RF_OK && (entry = readdir(entries));) {
        int64_t earlier = stamp_of(entry->d_name);
        *stamp = RF_MAX(*stamp, earlier + 1);
        if (earlier < 0 || !purge_step)
            continue;
        rf_path path;
        status = rf_path_format(&path, "%s/%s", folder, entry->d_name);
        if (status == RF_OK)
            status = purge(file, path.text, purge_step);
    }
    closedir(entries);
    return status;
}

rf_status rf_event_files_purge(const char *folder, int64_t step)
{
    if (!rf_path_is_folder(folder))
        return RF_OK;
    rf_event_file reader = { 0 };
    rf_status status = visit_earlier(&reader, folder, step, &(int64_t){ 0 });
    rf_event_file_close(&reader);
    return status;
}

rf_status rf_event_file_create(const char *folder, int64_t purge_step, rf_event_file *out)
{
    *out = (rf_event_file){ 0 };
    int64_t stamp = microseconds_now();
    RF_TRY(rf_folder_create(folder));
    RF_TRY(visit_earlier(out, folder, purge_step, &stamp));
    rf_path path;
    RF_TRY(rf_path_format(&path, "%s/" PREFIX "%010" PRId64 ".%06" PRId64 ".%d" SUFFIX, folder,
                          stamp / MICROSECONDS, stamp % MICROSECONDS, (int)getpid()));
    RF_TRY(rf_log_file_open(path.text, 0, &out->log));

    RfEvents__Event version = RF_EVENTS__EVENT__INIT;
    version.file_version = FILE_VERSION;
    RF_TRY(rf_event_file_add(out, &version, 0));
    if (!purge_step)
        return RF_OK;

    /* For a TensorBoard that is running, and has read what we have just dropped. */
    RfEvents__SessionLog start = RF_EVENTS__SESSION_LOG__INIT;
    start.has_status = true;
    start.status = SESSION_START;
    RfEvents__Event restart = RF_EVENTS__EVENT__INIT;
    restart.session_log = &start;
    return rf_event_file_add(out, &restart, purge_step);
}

void rf_event_file_close(rf_event_file *file)
{
    rf_log_file_close(&file->log);
    free(file->packed.at);
    *file = (rf_event_file){ 0 };
}
