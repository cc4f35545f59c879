#include "data/formats/stream.h"

#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <string.h>
#include <unistd.h>

#include "data/formats/members.h"
#include "data/formats/signatures.h"
#include "data/scratch.h"

#define MOST_LAYERS 4 /* of packing; an archive can be made to hold itself */
#define COPIED_AT_ONCE (64 << 10)
#define SEARCHED_FOR_DAMAGE ((size_t)256 << 20)

/* ---- Reading ---- */

rf_status rf_stream_read(rf_stream *stream, void *data, size_t size, size_t *count)
{
    size_t from_head = 0, more = 0;
    if (stream->position < (int64_t)stream->head_size) {
        from_head = RF_MIN(size, stream->head_size - (size_t)stream->position);
        memcpy(data, stream->head + stream->position, from_head);
        stream->position += (int64_t)from_head;
    }
    char *rest = (char *)data + from_head;
    rf_status status;
    if (stream->decoder) {
        status = rf_decoder_read(stream->decoder, rest, size - from_head, &more);
    } else {
        more = RF_MIN(size - from_head, rf_stream_left(stream));
        status = rf_open_file_read(&stream->file, stream->position, rest, more);
    }
    stream->position += (int64_t)more;
    *count = from_head + more;
    stream->has_ended = status != RF_OK || *count < size;
    if (stream->has_ended) /* a writer may be the cause of what looks like damage */
        RF_TRY(rf_open_file_check(&stream->file, NULL));
    return status;
}

rf_status rf_stream_drain(rf_stream *stream, size_t *count)
{
    char unwanted[16 << 10];
    *count = 0;
    for (size_t size = sizeof unwanted; size == sizeof unwanted; *count += size)
        RF_TRY(rf_stream_read(stream, unwanted, sizeof unwanted, &size));
    return RF_OK;
}

/* Damage to a compressed file may show as such only at a checksum further on. */
rf_status rf_stream_blame(rf_stream *stream, rf_status status)
{
    if (status == RF_OK || stream->has_ended)
        return status;
    rf_failure failure = { 0 };
    rf_failure_keep(&failure, status);
    char unwanted[16 << 10];
    for (size_t done = 0, count = 0;
         stream->decoder && !stream->has_ended && done < SEARCHED_FOR_DAMAGE; done += count)
        RF_TRY(rf_stream_read(stream, unwanted, sizeof unwanted, &count));
    RF_TRY(rf_open_file_check(&stream->file, NULL));
    return rf_failure_raise(&failure);
}

double rf_stream_share(const rf_stream *stream)
{
    const int64_t done = stream->decoder ? rf_decoder_offset(stream->decoder) : stream->position;
    return (double)done / (double)RF_MAX(stream->file.info.st_size, 1);
}

static rf_status read_head(rf_stream *stream)
{
    size_t count = 0;
    stream->position = 0;
    stream->head_size = 0;
    memset(stream->head, 0, sizeof stream->head);
    RF_TRY(rf_stream_read(stream, stream->head, RF_STREAM_HEAD, &count));
    stream->position = 0;
    stream->head_size = count;
    stream->has_ended = false;
    return RF_OK;
}

/* ---- Copies ---- */

typedef struct {
    struct stat of; /* a pipe, or the file that it was unpacked from */
    size_t member;
    int fd;
} copy;

/* They are the process's, as a pipe is. */
static pthread_mutex_t copies_lock = PTHREAD_MUTEX_INITIALIZER;
static RF_VECTOR(copy) copies;

typedef rf_status copier(rf_stream *stream, const char *path, rf_scratch *to);

static rf_status copy_pipe(rf_stream *stream, const char *path, rf_scratch *to)
{
    bool is_stdin = strcmp(path, "-") == 0;
    int fd = is_stdin ? STDIN_FILENO : open(path, O_RDONLY | O_CLOEXEC);
    rf_status status = RF_OK;
    char block[COPIED_AT_ONCE];
    for (ssize_t count = 1; count && status == RF_OK;) {
        count = fd < 0 ? -1 : read(fd, block, sizeof block);
        if (count > 0)
            status = rf_scratch_append(to, block, (size_t)count);
        else if (count < 0 && (fd < 0 || errno != EINTR))
            status = rf_error_errno(RF_ERR_IO, "cannot read %s", stream->file.path);
    }
    if (fd >= 0 && !is_stdin)
        close(fd);
    return status;
}

static rf_status copy_unpacked(rf_stream *stream, const char *path, rf_scratch *to)
{
    (void)path;
    char block[COPIED_AT_ONCE];
    for (size_t count = sizeof block; count == sizeof block;) {
        RF_TRY(rf_stream_read(stream, block, sizeof block, &count));
        RF_TRY(rf_scratch_append(to, block, count));
    }
    return RF_OK;
}

static rf_status find_or_make_copy(rf_stream *stream, const char *path, copier *fill, copy *wanted)
{
    for (const copy *kept = copies.at; kept && kept < copies.at + copies.count; kept++) {
        if (kept->member == wanted->member && rf_same_version(&kept->of, &wanted->of)) {
            wanted->fd = kept->fd;
            return RF_OK;
        }
    }
    rf_scratch scratch;
    RF_TRY(rf_scratch_create(&scratch));
    wanted->fd = scratch.fd;
    rf_status status = fill(stream, path, &scratch);
    if (status == RF_OK && !RF_PUSH(copies, *wanted))
        status = RF_ERR_MEMORY;
    if (status != RF_OK)
        close(scratch.fd);
    return status;
}

static rf_status move_to_copy(rf_stream *stream, const char *path, copier *fill, copy wanted)
{
    pthread_mutex_lock(&copies_lock);
    rf_status status = find_or_make_copy(stream, path, fill, &wanted);
    rf_decoder_destroy(stream->decoder);
    stream->decoder = NULL;
    if (status == RF_OK)
        status = rf_open_file_share(&stream->file, wanted.fd);
    pthread_mutex_unlock(&copies_lock);
    return status;
}

void rf_stream_forget_copies(void)
{
    pthread_mutex_lock(&copies_lock);
    while (copies.count)
        close(copies.at[--copies.count].fd);
    free(copies.at);
    copies.at = NULL;
    copies.capacity = 0;
    pthread_mutex_unlock(&copies_lock);
}

/* ---- Opening ---- */

static rf_status open_file(rf_stream *stream, const char *path)
{
    rf_open_file *file = &stream->file;
    struct stat *info = &stream->original;
    bool is_stdin = strcmp(path, "-") == 0;
    if ((is_stdin ? fstat(STDIN_FILENO, info) : stat(path, info)) != 0)
        return rf_error_errno(RF_ERR_IO, "cannot read %s", file->path);
    if (S_ISDIR(info->st_mode))
        return rf_error(RF_ERR_IO,
                        "%s is a folder, not a file; a pattern such as %s/*.csv names files in it",
                        path, path);
    if (S_ISFIFO(info->st_mode) || (is_stdin && !S_ISREG(info->st_mode))) {
        *info = (struct stat){ .st_dev = info->st_dev, .st_ino = info->st_ino }; /* times move on */
        return move_to_copy(stream, path, copy_pipe, (copy){ .of = *info });
    }
    if (!S_ISREG(info->st_mode))
        return rf_error(RF_ERR_IO, "%s is not a regular file or a pipe", path);
    if (is_stdin)
        return rf_open_file_share(file, STDIN_FILENO);
    file->fd = open(path, O_RDONLY | O_CLOEXEC);
    if (file->fd < 0 || fstat(file->fd, &file->info) != 0)
        return rf_error_errno(RF_ERR_IO, "cannot read %s", path);
    *info = file->info;
    return RF_OK;
}

/* A member is stored if the file holds its first bytes as they are. It is still read through the
 * decoder, which compares its checksum. */
static rf_status enter_member(rf_stream *stream, const char *default_name, size_t *index)
{
    rf_pool pool = { 0 };
    rf_names members;
    rf_member_choice choice = { stream->file.path, stream->name, default_name };
    bool by_name = false;
    rf_status status = rf_decoder_list_members(&stream->file, &pool, &members);
    if (status == RF_OK)
        status = rf_member_choose(members, choice, &pool, index, &by_name);
    rf_pool_release(&pool);
    RF_TRY(status);
    stream->is_named_member |= by_name && !stream->name;
    if (by_name)
        stream->name = NULL;

    int64_t offset;
    RF_TRY(rf_decoder_open_member(&stream->file, *index, &stream->decoder, &offset, &stream->size));
    RF_TRY(read_head(stream));
    stream->start = -1;
    if (stream->size < (int64_t)stream->head_size ||
        stream->size > stream->file.info.st_size - offset)
        return RF_OK;
    uint8_t stored[RF_STREAM_HEAD];
    RF_TRY(rf_open_file_read(&stream->file, offset, stored, stream->head_size));
    if (memcmp(stored, stream->head, stream->head_size) == 0)
        stream->start = offset;
    return RF_OK;
}

/* Takes off one layer of packing, if the file has one. */
static rf_status open_layer(rf_stream *stream, const char *default_name, size_t *member)
{
    stream->start = 0;
    stream->size = stream->file.info.st_size;
    RF_TRY(read_head(stream));
    if (rf_starts_as_tfrecord(stream->head)) /* whose first length may look like gzip's signature */
        return RF_OK;
    if (rf_starts_as_zip(stream->head))
        return enter_member(stream, default_name, member);
    RF_TRY(rf_decoder_open(&stream->file, &stream->decoder));
    if (!stream->decoder)
        return RF_OK;
    stream->start = -1;
    return read_head(stream);
}

static rf_status open_layers(rf_stream *stream, const char *default_name)
{
    rf_path path;
    RF_TRY(rf_data_path_split(stream->file.path, &path, &stream->name));
    RF_TRY(open_file(stream, path.text));
    for (int layer = 0; layer < MOST_LAYERS; layer++) {
        size_t member = 0;
        RF_TRY(open_layer(stream, default_name, &member));
        if (!stream->decoder || !rf_needs_own_file(stream->head))
            return RF_OK;
        RF_TRY(move_to_copy(stream, path.text, copy_unpacked,
                            (copy){ .of = stream->file.info, .member = member }));
    }
    return rf_error(RF_ERR_FORMAT, "%s is packed %d times over; unpack it", stream->file.path,
                    MOST_LAYERS);
}

rf_status rf_stream_refuse_name(const rf_stream *stream)
{
    if (!stream->name)
        return RF_OK;
    return rf_error(RF_ERR_NOT_FOUND,
                    "%s: the file has no named parts to choose among; leave out \":%s\"",
                    stream->file.path, stream->name);
}

static rf_status open_stream(const char *path, const char *default_name, bool may_keep_name,
                             rf_stream **out)
{
    rf_stream *stream = rf_alloc(1, sizeof *stream);
    if (!stream)
        return RF_ERR_MEMORY;
    stream->file = (rf_open_file){ .path = path, .fd = -1 };
    rf_status status = open_layers(stream, default_name);
    if (status == RF_OK && !may_keep_name)
        status = rf_stream_refuse_name(stream);
    if (status == RF_OK)
        *out = stream;
    else
        rf_stream_destroy(stream);
    return status;
}

rf_status rf_stream_open(const char *path, rf_stream **out)
{
    return open_stream(path, NULL, false, out);
}

rf_status rf_stream_open_array(const char *path, const char *default_name, rf_stream **out)
{
    return open_stream(path, default_name, true, out);
}

void rf_stream_destroy(rf_stream *stream)
{
    if (!stream)
        return;
    rf_decoder_destroy(stream->decoder);
    rf_open_file_close(&stream->file);
    free(stream);
}
