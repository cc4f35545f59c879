#include "data/array.h"

#include <fcntl.h>
#include <inttypes.h>
#include <semaphore.h>
#include <stdatomic.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>
#include <zlib.h>

#include "base/threads.h"
#include "data/scratch.h"
#include "data/source.h"

#define UNPACKED_AT_ONCE ((size_t)16 << 20)
#define LEAST_SHARED ((size_t)2 << 20) /* less is unpacked sooner than the ranks could meet */
#define SUMMED_AT_ONCE ((size_t)1 << 20)
#define SUMMED_PIECES 1024

/* The rows that one file holds. */
typedef struct {
    const char *path;
    rf_rows rows;
    rf_element_type type;
    int64_t offset; /* -1 if they must be unpacked */
    int fd;         /* once they are streamed; else -1 */
} part;

/* The thread that unpacks an array into memory. */
typedef struct {
    pthread_t thread;
    sem_t ended; /* each waiter posts it again */
    atomic_bool has_ended;
    rf_failure failure;
} unpacker;

struct rf_array {
    rf_tensor whole; /* with no data if it is streamed */
    bool is_mapped, has_checksum;
    uint32_t checksum;
    unpacker *unpacker; /* or NULL */
    const char *name;
    part *parts;
    size_t n_parts;
};

static int64_t rows_in(const rf_array *array, size_t bytes)
{
    return (int64_t)RF_MAX(bytes / rf_tensor_row_bytes(&array->whole), 1);
}

static rf_tensor some_rows(const rf_array *array, int64_t count, void *data)
{
    return (rf_tensor){ array->whole.dtype, rf_shape_with_rows(array->whole.shape, count), data };
}

/* ---- Opening ---- */

static rf_status add_part(rf_array *array, const char *path)
{
    rf_source source;
    RF_TRY(rf_source_close(&source, rf_source_open(path, array->name, &source)));
    rf_shape shape = source.header.shape;
    rf_dtype dtype = rf_element_dtype(source.header.type);
    rf_tensor *whole = &array->whole;
    if (!array->n_parts)
        *whole = (rf_tensor){ dtype, rf_shape_with_rows(shape, 0), NULL };
    if (!rf_shape_equal(rf_shape_with_rows(whole->shape, shape.dims[0]), shape))
        return rf_error(RF_ERR_SHAPE, "%s has shape %s, but %s has %s", path,
                        rf_shape_text(shape).text, array->parts->path,
                        rf_shape_text(some_rows(array, array->parts->rows.count, NULL).shape).text);
    array->parts[array->n_parts++] = (part){
        path, { whole->shape.dims[0], shape.dims[0] }, source.header.type, source.offset, -1
    };
    whole->dtype = rf_dtype_for_both(whole->dtype, dtype);
    whole->shape.dims[0] += shape.dims[0];
    return rf_shape_check(whole->shape);
}

static rf_status reopen(const rf_array *array, const part *file, rf_source *source)
{
    RF_TRY(rf_source_open(file->path, array->name, source));
    if (!rf_shape_equal(source->header.shape, some_rows(array, file->rows.count, NULL).shape) ||
        rf_element_dtype(source->header.type) != rf_element_dtype(file->type))
        return rf_error(RF_ERR_IO, "%s has changed while it was being read", file->path);
    return RF_OK;
}

static rf_status load(rf_array *array)
{
    char *data = array->whole.data = rf_alloc_buffer(rf_tensor_bytes(&array->whole));
    if (!data)
        return rf_error_wrap(RF_ERR_MEMORY, "%s", array->parts->path);
    for (const part *file = array->parts; file < array->parts + array->n_parts; file++) {
        rf_tensor rows = some_rows(array, file->rows.count, data);
        rf_source source;
        rf_status status = reopen(array, file, &source);
        RF_TRY(rf_source_close(&source, status == RF_OK ? rf_source_read(&source, &rows) : status));
        data += rf_tensor_bytes(&rows);
    }
    return RF_OK;
}

static rf_status unpack_part(const rf_array *array, const part *file, void *buffer, int fd)
{
    rf_source source;
    rf_status status = reopen(array, file, &source);
    while (status == RF_OK && source.rows_done < file->rows.count) {
        int64_t left = file->rows.count - source.rows_done;
        rf_tensor rows = some_rows(array, RF_MIN(rows_in(array, UNPACKED_AT_ONCE), left), buffer);
        status = rf_source_read(&source, &rows);
        if (status == RF_OK)
            status = rf_scratch_append(fd, buffer, rf_tensor_bytes(&rows));
    }
    return rf_source_close(&source, status);
}

static rf_status unpack(const void *context, int fd)
{
    const rf_array *array = context;
    void *buffer = rf_alloc_buffer(RF_MAX(UNPACKED_AT_ONCE, rf_tensor_row_bytes(&array->whole)));
    rf_status status = buffer ? RF_OK : RF_ERR_MEMORY;
    for (size_t i = 0; i < array->n_parts && status == RF_OK; i++)
        status = unpack_part(array, &array->parts[i], buffer, fd);
    free(buffer);
    return status;
}

/* Changes with the array's name, with any of its files, and with the host: in a folder that hosts
 * share, one's removing the file would take it from the others. */
static uint64_t scratch_key(const rf_array *array)
{
    const char *name = array->name ? array->name : "";
    char host[128] = "";
    gethostname(host, sizeof host - 1);
    uLong files = crc32_z(0, (const Bytef *)host, sizeof host);
    for (size_t i = 0; i < array->n_parts; i++) {
        struct stat info = { 0 };
        (void)stat(array->parts[i].path, &info); /* unpacking reports a file that has gone */
        int64_t identity[] = { (int64_t)info.st_dev, (int64_t)info.st_ino, info.st_size,
                               info.st_mtim.tv_sec, info.st_mtim.tv_nsec };
        files = crc32_z(files, (const Bytef *)identity, sizeof identity);
    }
    return (uint64_t)files << 32 | crc32_z(0, (const Bytef *)name, strlen(name));
}

static rf_status stream_from_scratch(rf_array *array)
{
    part scratch = { .path = "the unpacked data",
                     .rows.count = array->whole.shape.dims[0],
                     .type = rf_element_type_of(array->whole.dtype),
                     .fd = -1 };
    rf_status status = rf_scratch_open(scratch_key(array), rf_tensor_bytes(&array->whole), unpack,
                                       array, &scratch.fd);
    array->parts[0] = scratch;
    array->n_parts = 1;
    return status;
}

/* Only a saving, so it leaves any failure to load(), which needs no room in a folder. */
static bool map_scratch(rf_array *array)
{
    size_t bytes = rf_tensor_bytes(&array->whole);
    struct rlimit files; /* passing that limit is a signal */
    if (getrlimit(RLIMIT_FSIZE, &files) != 0 || files.rlim_cur < bytes)
        return false;
    int fd = -1;
    void *data = MAP_FAILED;
    if (rf_scratch_open(scratch_key(array), bytes, unpack, array, &fd) == RF_OK)
        data = mmap(NULL, bytes, PROT_READ, MAP_SHARED | MAP_POPULATE, fd, 0);
    if (fd >= 0)
        close(fd);
    array->is_mapped = data != MAP_FAILED;
    array->whole.data = array->is_mapped ? data : NULL;
    return array->is_mapped;
}

static void *run_unpacker(void *context)
{
    rf_array *array = context;
    if (!map_scratch(array))
        rf_failure_keep(&array->unpacker->failure, load(array));
    atomic_store(&array->unpacker->has_ended, true);
    sem_post(&array->unpacker->ended);
    return NULL;
}

static rf_status start_unpacker(rf_array *array)
{
    unpacker *u = array->unpacker = rf_alloc(1, sizeof *u);
    if (!u)
        return RF_ERR_MEMORY;
    sem_init(&u->ended, 0, 0);
    rf_status status = rf_thread_start(run_unpacker, array, &u->thread);
    if (status != RF_OK) {
        free(u);
        array->unpacker = NULL;
    }
    return status;
}

rf_status rf_array_wait(const rf_array *array)
{
    unpacker *u = array->unpacker;
    if (!u)
        return RF_OK;
    while (!atomic_load(&u->has_ended))
        if (sem_wait(&u->ended) == 0) /* or a signal came */
            sem_post(&u->ended);
    return rf_failure_raise(&u->failure);
}

static rf_status open_files(rf_array *array, rf_names files)
{
    array->parts = rf_alloc(files.count, sizeof *array->parts);
    if (!array->parts)
        return RF_ERR_MEMORY;
    bool in_place = true;
    for (size_t i = 0; i < files.count; i++) {
        RF_TRY(add_part(array, files.at[i]));
        in_place &= array->parts[i].offset >= 0;
    }
    size_t bytes = rf_tensor_bytes(&array->whole);
    if (bytes <= RF_ARRAY_MEMORY_LIMIT)
        return in_place || bytes < LEAST_SHARED ? load(array) : start_unpacker(array);
    if (!in_place)
        return stream_from_scratch(array);
    for (part *file = array->parts; file < array->parts + array->n_parts; file++) {
        file->fd = open(file->path, O_RDONLY | O_CLOEXEC);
        if (file->fd < 0)
            return rf_error_errno(RF_ERR_IO, "cannot read %s", file->path);
    }
    return RF_OK;
}

rf_status rf_array_begin(rf_names files, const char *name, rf_array **out)
{
    rf_array *array = rf_alloc(1, sizeof *array);
    if (!array)
        return RF_ERR_MEMORY;
    array->name = name;
    rf_status status = open_files(array, files);
    if (status == RF_OK)
        *out = array;
    else
        rf_array_destroy(array);
    return status;
}

rf_status rf_array_open(rf_names files, const char *name, rf_array **out)
{
    rf_array *array = NULL;
    RF_TRY(rf_array_begin(files, name, &array));
    rf_status status = rf_array_wait(array);
    if (status == RF_OK)
        *out = array;
    else
        rf_array_destroy(array);
    return status;
}

rf_status rf_array_adopt(rf_tensor values, rf_array **out)
{
    rf_array *array = rf_alloc(1, sizeof *array);
    if (!array) {
        free(values.data);
        return RF_ERR_MEMORY;
    }
    array->whole = values;
    *out = array;
    return RF_OK;
}

void rf_array_destroy(rf_array *array)
{
    if (!array)
        return;
    if (array->unpacker) {
        pthread_join(array->unpacker->thread, NULL);
        sem_destroy(&array->unpacker->ended);
        free(array->unpacker);
    }
    for (size_t i = 0; i < array->n_parts; i++)
        if (array->parts[i].fd >= 0)
            close(array->parts[i].fd);
    free(array->parts);
    if (array->is_mapped)
        munmap(array->whole.data, rf_tensor_bytes(&array->whole));
    else
        free(array->whole.data);
    free(array);
}

/* ---- Reading ---- */

rf_tensor rf_array_describe(const rf_array *array)
{
    return (rf_tensor){ array->whole.dtype, array->whole.shape, NULL };
}

bool rf_array_is_streamed(const rf_array *array)
{
    return !array->unpacker && !array->whole.data;
}

static const part *part_with(const rf_array *array, int64_t row)
{
    size_t low = 0;
    for (size_t high = array->n_parts; high - low > 1;) {
        size_t middle = (low + high) / 2;
        *(array->parts[middle].rows.first <= row ? &low : &high) = middle;
    }
    return &array->parts[low];
}

static rf_status read_run(const rf_array *array, size_t row_bytes, rf_rows rows, char *out)
{
    int64_t examples = array->whole.shape.dims[0];
    if (rows.first < 0 || rows.first > examples - rows.count)
        return rf_error(RF_ERR_ARGUMENT, "there is no example %" PRId64 " among %" PRId64,
                        rows.first < 0 ? rows.first : RF_MAX(rows.first, examples), examples);
    if (array->whole.data) {
        memcpy(out, (const char *)array->whole.data + (size_t)rows.first * row_bytes,
               (size_t)rows.count * row_bytes);
        return RF_OK;
    }
    for (const part *file = part_with(array, rows.first); rows.count; file++) {
        int64_t first = rows.first - file->rows.first;
        int64_t count = RF_MIN(rows.count, file->rows.count - first);
        size_t stored = row_bytes / rf_dtype_size(array->whole.dtype) * file->type.size;
        RF_TRY(rf_read_at(file->fd, file->path, file->offset + first * (int64_t)stored, out,
                          (size_t)count * stored));
        rf_tensor piece = some_rows(array, count, out);
        if (rf_elements_convert(file->type, &piece) != RF_OK)
            return rf_error_wrap(RF_ERR_TYPE, "%s", file->path);
        rows = (rf_rows){ rows.first + count, rows.count - count };
        out += (size_t)count * row_bytes;
    }
    return RF_OK;
}

rf_status rf_array_read_run(const rf_array *array, rf_rows rows, void *out)
{
    RF_TRY(rf_array_wait(array));
    return read_run(array, rf_tensor_row_bytes(&array->whole), rows, out);
}

rf_status rf_array_read_rows(const rf_array *array, const int64_t *rows, size_t count, void *out)
{
    RF_TRY(rf_array_wait(array));
    size_t row_bytes = rf_tensor_row_bytes(&array->whole);
    for (size_t first = 0, end = 1; first < count; first = end++) {
        while (end < count && rows[end] - 1 == rows[end - 1])
            end++;
        RF_TRY(read_run(array, row_bytes, (rf_rows){ rows[first], (int64_t)(end - first) },
                        (char *)out + first * row_bytes));
    }
    return RF_OK;
}

static rf_status compute_checksum(const rf_array *array, uint32_t *out)
{
    const rf_tensor *whole = &array->whole;
    int64_t kind[] = { whole->dtype, whole->shape.rank };
    uLong crc = crc32_z(0, (const Bytef *)kind, sizeof kind);
    crc =
        crc32_z(crc, (const Bytef *)whole->shape.dims, (size_t)whole->shape.rank * sizeof(int64_t));

    int64_t examples = whole->shape.dims[0], piece = rows_in(array, SUMMED_AT_ONCE);
    int64_t stride =
        piece * (int64_t)(1 + (rf_tensor_bytes(whole) - 1) / SUMMED_AT_ONCE / SUMMED_PIECES);
    void *buffer = rf_alloc_buffer((size_t)piece * rf_tensor_row_bytes(whole));
    rf_status status = buffer ? RF_OK : RF_ERR_MEMORY;
    for (int64_t first = 0; first < examples && status == RF_OK; first += stride) {
        rf_rows rows = { first, RF_MIN(piece, examples - first) };
        status = rf_array_read_run(array, rows, buffer);
        if (status == RF_OK)
            crc = crc32_z(crc, buffer, (size_t)rows.count * rf_tensor_row_bytes(whole));
    }
    free(buffer);
    *out = (uint32_t)crc;
    return status;
}

rf_status rf_array_checksum(rf_array *array, uint32_t *out)
{
    if (!array->has_checksum)
        RF_TRY(compute_checksum(array, &array->checksum));
    array->has_checksum = true;
    *out = array->checksum;
    return RF_OK;
}
