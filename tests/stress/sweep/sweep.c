#undef _FORTIFY_SOURCE /* which would define pread() */
#include "stress/sweep/sweep.h"

#include <dirent.h>
#include <errno.h>
#include <execinfo.h>
#include <fcntl.h>
#include <pthread.h>
#include <stdarg.h>
#include <stdatomic.h>
#include <stdio_ext.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>
#include <zlib.h>

#include "base/file.h"
#include "base/memory.h"

#define MAX_CALLERS 8
#define MAX_PLACES (1 << 18)
#define MAX_FRAMES 64

/* ---- Which call fails ---- */

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static atomic_int armed = TEST_RESOURCES; /* until a call has failed */
static size_t callers = 1;
static uLong tried[MAX_PLACES]; /* a hash set */
static const char *failed_call;
static void *failed_at;

static bool is_new(uLong place)
{
    size_t slot = place % MAX_PLACES;
    while (tried[slot] && tried[slot] != place)
        slot = (slot + 1) % MAX_PLACES;
    bool is_free = !tried[slot];
    tried[slot] = place;
    return is_free;
}

extern char __executable_start, etext;

static bool is_ours(const void *code)
{
    return (uintptr_t)code >= (uintptr_t)&__executable_start && (uintptr_t)code < (uintptr_t)&etext;
}

/* The innermost of our own callers, from the wrapper's return address on. */
static size_t find_callers(void *from, void **out)
{
    void *frames[MAX_FRAMES];
    *out = from;
    if (callers == 1 && is_ours(from))
        return 1;
    int depth = backtrace(frames, MAX_FRAMES), i = 0;
    size_t count = 0;
    while (i < depth && frames[i] != from)
        i++;
    for (; i < depth && count < callers; i++)
        if (is_ours(frames[i]))
            out[count++] = frames[i];
    return count;
}

static bool fails_at(test_resource resource, const char *call, void *from)
{
    if (armed != (int)resource)
        return false;
    void *chain[MAX_CALLERS];
    size_t count = find_callers(from, chain);
    uLong place = crc32_z(1, (const Bytef *)chain, count * sizeof *chain);

    pthread_mutex_lock(&lock);
    bool chosen = armed == (int)resource && is_new(place);
    if (chosen) {
        armed = TEST_RESOURCES;
        failed_call = call;
        failed_at = chain[0];
    }
    pthread_mutex_unlock(&lock);
    return chosen;
}

#define FAILS(resource) fails_at(resource, __func__, __builtin_return_address(0))

/* ---- The calls ---- */

#define FAILS_WITH(type, name, resource, parameters, arguments, failure) \
    type __real_##name parameters;                                       \
    type __wrap_##name parameters                                        \
    {                                                                    \
        return FAILS(resource) ? (failure) : __real_##name arguments;    \
    }

#define NO_MEMORY __real_rf_alloc(SIZE_MAX, 1) /* which sets the message */
#define BROKEN(result) (errno = EIO, result)

/* clang-format off */
FAILS_WITH(void *, rf_alloc, TEST_MEMORY, (size_t n, size_t size), (n, size), NO_MEMORY)
FAILS_WITH(void *, rf_alloc_buffer, TEST_MEMORY, (size_t n), (n), NO_MEMORY)
FAILS_WITH(char *, rf_strdup, TEST_MEMORY, (const char *text), (text), NO_MEMORY)
FAILS_WITH(void *, rf_pool_alloc, TEST_MEMORY, (rf_pool *p, size_t n, size_t size), (p, n, size), NO_MEMORY)
FAILS_WITH(void *, rf_pool_copy, TEST_MEMORY, (rf_pool *p, const void *data, size_t n, size_t size),
           (p, data, n, size), NO_MEMORY)
FAILS_WITH(FILE *, open_memstream, TEST_MEMORY, (char **text, size_t *size), (text, size),
           (errno = ENOMEM, NULL))

FAILS_WITH(FILE *, fopen, TEST_SYSTEM, (const char *path, const char *mode), (path, mode), BROKEN(NULL))
FAILS_WITH(DIR *, opendir, TEST_SYSTEM, (const char *path), (path), BROKEN(NULL))
FAILS_WITH(int, mkdir, TEST_SYSTEM, (const char *path, mode_t mode), (path, mode), BROKEN(-1))
FAILS_WITH(int, mkostemp, TEST_SYSTEM, (char *path, int flags), (path, flags), BROKEN(-1))
FAILS_WITH(int, rename, TEST_SYSTEM, (const char *from, const char *to), (from, to), BROKEN(-1))
FAILS_WITH(int, remove, TEST_SYSTEM, (const char *path), (path), BROKEN(-1))
FAILS_WITH(int, ftruncate, TEST_SYSTEM, (int fd, off_t size), (fd, size), BROKEN(-1))
FAILS_WITH(ssize_t, pwrite, TEST_SYSTEM, (int fd, const void *data, size_t n, off_t at),
           (fd, data, n, at), BROKEN(-1))
FAILS_WITH(ssize_t, write, TEST_SYSTEM, (int fd, const void *data, size_t n), (fd, data, n), BROKEN(-1))
FAILS_WITH(int, pthread_create, TEST_SYSTEM, (pthread_t *t, const pthread_attr_t *a, void *(*body)(void *), void *p),
           (t, a, body, p), EIO)
/* Writing to a stream that is open for reading sets its error flag. */
FAILS_WITH(size_t, fread, TEST_SYSTEM, (void *data, size_t size, size_t n, FILE *f), (data, size, n, f),
           (fputc(0, f), BROKEN(0U)))
/* clang-format on */

bool __real_rf_reserve(void *array, size_t *capacity, size_t needed, size_t size);
char *__real_rf_pool_format(rf_pool *pool, const char *format, ...);
int __real_open(const char *path, int flags, ...);
int __real_fclose(FILE *file);

bool __wrap_rf_reserve(void *array, size_t *capacity, size_t needed, size_t size)
{
    bool fails = needed > *capacity && FAILS(TEST_MEMORY);
    return __real_rf_reserve(array, capacity, fails ? SIZE_MAX : needed, size);
}

char *__wrap_rf_pool_format(rf_pool *pool, const char *format, ...)
{
    char *text;
    va_list args;
    va_start(args, format);
    int length = FAILS(TEST_MEMORY) ? -1 : vasprintf(&text, format, args);
    va_end(args);
    if (length < 0)
        return NO_MEMORY;
    char *copy = __real_rf_pool_format(pool, "%s", text);
    free(text);
    return copy;
}

int __wrap_open(const char *path, int flags, ...)
{
    va_list args;
    va_start(args, flags);
    mode_t mode = flags & (O_CREAT | O_TMPFILE) ? va_arg(args, mode_t) : 0;
    va_end(args);
    return FAILS(TEST_SYSTEM) ? BROKEN(-1) : __real_open(path, flags, mode);
}

/* These two take the C library's place, so that HDF5's reads fail too. */
RF_API ssize_t pread(int fd, void *buf, size_t nbytes, off_t offset)
{
    return FAILS(TEST_SYSTEM) ? BROKEN(-1) : syscall(SYS_pread64, fd, buf, nbytes, offset);
}

RF_API ssize_t pread64(int fd, void *buf, size_t nbytes, off64_t offset)
    __attribute__((alias("pread")));

/* What was written is lost, as when the disk turns out to be full. */
int __wrap_fclose(FILE *file)
{
    int fd = fileno(file);
    if (fd < 0 || (fcntl(fd, F_GETFL) & O_ACCMODE) == O_RDONLY || !FAILS(TEST_SYSTEM))
        return __real_fclose(file);
    __fpurge(file);
    __real_fclose(file);
    return BROKEN(EOF);
}

/* Nothing here outlives a power cut, so the disk need not be waited for. */
int __wrap_fsync(int fd)
{
    (void)fd;
    return FAILS(TEST_SYSTEM) ? BROKEN(-1) : 0;
}

/* ---- The runs ---- */

static uLong result;

void test_sweep_note(const void *data, size_t size)
{
    result = crc32_z(result, data, size);
}

static int count_open_files(void)
{
    int count = 0;
    for (int fd = 0; fd < 64; fd++)
        count += fcntl(fd, F_GETFD) >= 0;
    return count;
}

static rf_status run(test_task *task, test_resource resource)
{
    result = 0;
    (void)rf_error(RF_OK, "no message");
    armed = (int)resource;
    rf_status status = task();
    armed = TEST_RESOURCES;
    return status;
}

static void empty_output(void)
{
    ASSERT_OK(rf_path_remove("out"));
    ASSERT_OK(rf_folder_create("out"));
}

/* NULL if all is well. */
static const char *judge(test_task *task, test_resource resource, rf_status status, uLong want)
{
    if (status == RF_OK)
        return result == want ? NULL : "it succeeded with another result";
    if (!strcasestr(rf_error_message(), resource == TEST_MEMORY ? "memory" : strerror(EIO)))
        return "the message does not name the cause";
    if (resource == TEST_MEMORY)
        return status == RF_ERR_MEMORY ? NULL : "the status is not RF_ERR_MEMORY";
    if (run(task, TEST_RESOURCES) != RF_OK)
        return "the next run failed too";
    return result == want ? NULL : "the next run gave another result";
}

void test_sweep(test_task *task, test_resource resource)
{
    const char *depth = getenv("RANKFLOW_CALLERS");
    callers = depth ? RF_MIN(strtoul(depth, NULL, 10), MAX_CALLERS) : 1;
    memset(tried, 0, sizeof tried);
    empty_output();
    ASSERT_OK(run(task, TEST_RESOURCES));
    const uLong want = result;
    int open_files = count_open_files(), runs = 0, faults = 0;
    for (;; runs++) {
        empty_output();
        failed_call = NULL;
        rf_status status = run(task, resource);
        if (!failed_call)
            break;
        const char *fault = judge(task, resource, status, want);
        if (!fault && count_open_files() != open_files)
            fault = "a file stayed open";
        open_files = count_open_files();
        if (fault) /* addr2line finds the place */
            printf("%s failed at %#tx, and %s: %s\n", failed_call,
                   (char *)failed_at - &__executable_start - 1, fault, rf_error_message());
        fflush(stdout);
        faults += fault != NULL;
    }
    ck_assert_int_gt(runs, 0);
    ck_assert_msg(!faults, "%d of %d failures were mishandled", faults, runs);
}
