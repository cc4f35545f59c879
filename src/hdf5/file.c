/* The lock, HDF5's errors, files and groups. */
#include <assert.h>
#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <string.h>
#include <unistd.h>

#include "hdf5/calls.h"

#define SIGNATURE "\211HDF\r\n\032\n"
#define SMALLEST_USER_BLOCK 512

#define HAS_LOCKING_SWITCH \
    (H5_VERSION_GE(1, 12, 1) || (H5_VERS_MINOR == 10 && H5_VERSION_GE(1, 10, 7)))

/* ---- Entering and leaving ---- */

/* A host program's handler of HDF5's errors, set through either of HDF5's two interfaces. */
typedef struct {
    unsigned is_v2;
    H5E_auto2_t v2;
    herr_t (*v1)(void *data);
    void *data;
} error_handler;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct {
    error_handler host;
    char cause[256]; /* "" until HDF5 fails */
    int error;       /* errno, if the system has failed it */
    hid_t held[16];
    size_t n_held;
} visit;

/* HDF5 hands on errno only as text. A file that points to what is not there is itself at fault. */
static int system_error_in(const char *description)
{
    static const char label[] = ", errno = ";
    const char *at = strstr(description, label);
    int error = at ? (int)strtol(at + strlen(label), NULL, 10) : 0;
    return error == ENOENT || error == EINVAL ? 0 : error;
}

static herr_t keep_cause(unsigned depth, const H5E_error2_t *error, void *unused)
{
    (void)depth, (void)unused;
    if (!visit.error && error->desc)
        visit.error = system_error_in(error->desc);
    if (!visit.cause[0] && error->desc)
        snprintf(visit.cause, sizeof visit.cause, "%.*s", (int)strcspn(error->desc, "\n"),
                 error->desc);
    return 0;
}

static herr_t on_error(hid_t stack, void *unused)
{
    H5Ewalk2(stack, H5E_WALK_UPWARD, keep_cause, unused); /* the innermost comes first */
    if (!visit.cause[0])
        strcpy(visit.cause, "no cause given");
    return 0;
}

static error_handler get_handler(void)
{
    error_handler handler = { .is_v2 = true };
#ifndef H5_NO_DEPRECATED_SYMBOLS
    H5Eauto_is_v2(H5E_DEFAULT, &handler.is_v2);
    if (!handler.is_v2)
        H5Eget_auto1(&handler.v1, &handler.data);
#endif
    if (handler.is_v2)
        H5Eget_auto2(H5E_DEFAULT, &handler.v2, &handler.data);
    return handler;
}

static void set_handler(error_handler handler)
{
#ifndef H5_NO_DEPRECATED_SYMBOLS
    if (!handler.is_v2)
        H5Eset_auto1(handler.v1, handler.data);
#endif
    if (handler.is_v2)
        H5Eset_auto2(H5E_DEFAULT, handler.v2, handler.data);
}

void rf_hdf5_enter(void)
{
    pthread_mutex_lock(&lock);
    H5open();
    visit.host = get_handler();
    set_handler((error_handler){ .is_v2 = true, .v2 = on_error });
    rf_hdf5_forgive();
    visit.error = 0;
}

static void release_held(void)
{
    while (visit.n_held)
        H5Idec_ref(visit.held[--visit.n_held]);
}

rf_status rf_hdf5_leave(const rf_hdf5 *file, const char *name, rf_status status)
{
    release_held();
    int error = file->sink.error ? file->sink.error : visit.error;
    if (rf_hdf5_failed() && status != RF_ERR_MEMORY)
        status =
            rf_error(file->sink.fd < 0 ? RF_ERR_FORMAT : RF_ERR_IO, "HDF5 failed: %s", visit.cause);
    H5Eclear2(H5E_DEFAULT);
    set_handler(visit.host);
    pthread_mutex_unlock(&lock);

    if (error) {
        errno = error;
        return rf_error_errno(error == ENOMEM ? RF_ERR_MEMORY : RF_ERR_IO, "cannot %s %s",
                              file->sink.fd < 0 ? "read" : "write", file->path.text);
    }
    if (status != RF_OK && name)
        return rf_error_wrap(status, "%s: \"%s\"", file->path.text, name);
    return status == RF_OK ? RF_OK : rf_error_wrap(status, "%s", file->path.text);
}

hid_t rf_hdf5_hold(hid_t id)
{
    assert(visit.n_held < RF_LENGTH(visit.held));
    if (id >= 0)
        visit.held[visit.n_held++] = id;
    return id;
}

bool rf_hdf5_failed(void)
{
    return visit.cause[0] != '\0';
}

void rf_hdf5_forgive(void)
{
    visit.cause[0] = '\0';
}

/* ---- Files ---- */

rf_status rf_hdf5_recognize_open(int fd, const char *path, bool *out)
{
    /* The signature may follow a block of the user's, whose size is a power of two. */
    char bytes[sizeof SIGNATURE - 1];
    *out = false;
    for (off_t at = 0; !*out && at < INT64_MAX / 2; at = RF_MAX(2 * at, SMALLEST_USER_BLOCK)) {
        ssize_t count = pread(fd, bytes, sizeof bytes, at);
        if (count < 0 && errno != ESPIPE)
            return rf_error_errno(RF_ERR_IO, "cannot read %s", path);
        if (count != sizeof bytes)
            break;
        *out = memcmp(bytes, SIGNATURE, sizeof bytes) == 0;
    }
    return RF_OK;
}

rf_status rf_hdf5_recognize(const char *path, bool *out)
{
    int fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    if (fd < 0)
        return rf_error_errno(RF_ERR_IO, "cannot read %s", path);
    rf_status status = rf_hdf5_recognize_open(fd, path, out);
    close(fd);
    return status;
}

static rf_status new_file(const char *path, rf_hdf5 **out)
{
    rf_hdf5 file = { .id = -1, .driver = -1, .sink.fd = -1 };
    RF_TRY(rf_path_format(&file.path, "%s", path));
    *out = rf_alloc(1, sizeof file);
    if (!*out)
        return RF_ERR_MEMORY;
    **out = file;
    return RF_OK;
}

static rf_status finish_opening(rf_hdf5 *file, rf_hdf5 **out)
{
    rf_status status = rf_hdf5_leave(file, NULL, RF_OK);
    if (status != RF_OK)
        return rf_hdf5_close(file, status);
    *out = file;
    return RF_OK;
}

static hid_t unlocked_access(void)
{
    hid_t properties = rf_hdf5_hold(H5Pcreate(H5P_FILE_ACCESS));
#if HAS_LOCKING_SWITCH
    H5Pset_file_locking(properties, false, true);
#endif
    return properties;
}

rf_status rf_hdf5_open(const char *path, rf_hdf5 **out)
{
    bool is_hdf5 = false;
    RF_TRY(rf_hdf5_recognize(path, &is_hdf5));
    if (!is_hdf5)
        return rf_error(RF_ERR_FORMAT, "%s is not an HDF5 file", path);
    rf_hdf5 *file;
    RF_TRY(new_file(path, &file));
    rf_hdf5_enter();
    file->id = H5Fopen(path, H5F_ACC_RDONLY, unlocked_access());
    return finish_opening(file, out);
}

/* The default driver resolves links, and fails where one leads to a file without a name. */
rf_status rf_hdf5_open_unnamed(int fd, const char *path, rf_hdf5 **out)
{
    char link[32];
    snprintf(link, sizeof link, "/proc/self/fd/%d", fd);
    rf_hdf5 *file;
    RF_TRY(new_file(path, &file));
    rf_hdf5_enter();
    hid_t properties = unlocked_access();
    H5Pset_fapl_stdio(properties);
    file->id = H5Fopen(link, H5F_ACC_RDONLY, properties);
    return finish_opening(file, out);
}

/* Without times, the same content gives the same bytes. */
static hid_t timeless(hid_t class)
{
    hid_t properties = H5Pcreate(class);
    H5Pset_obj_track_times(properties, false);
    return properties;
}

rf_status rf_hdf5_create(const char *path, rf_hdf5 **out)
{
    rf_hdf5 *file;
    RF_TRY(new_file(path, &file));
    file->sink.fd = open(path, O_RDWR | O_CREAT | O_TRUNC | O_CLOEXEC, 0666);
    if (file->sink.fd < 0)
        return rf_hdf5_close(file, rf_error_errno(RF_ERR_IO, "cannot write %s", path));

    rf_hdf5_enter();
    hid_t properties = rf_hdf5_hold(H5Pcreate(H5P_FILE_ACCESS));
    H5Pset_libver_bounds(properties, H5F_LIBVER_V110, H5F_LIBVER_V110);
    file->driver = rf_hdf5_use_sink(properties, &file->sink);
    file->id = H5Fcreate(path, H5F_ACC_TRUNC, rf_hdf5_hold(timeless(H5P_FILE_CREATE)), properties);
    return finish_opening(file, out);
}

rf_status rf_hdf5_close(rf_hdf5 *file, rf_status status)
{
    if (!file)
        return status;
    rf_failure failure = { 0 };
    rf_failure_keep(&failure, status);

    rf_hdf5_enter();
    if (file->id >= 0)
        H5Fclose(file->id);
    if (file->driver >= 0)
        H5FDunregister(file->driver);
    rf_failure_keep(&failure, rf_hdf5_leave(file, NULL, RF_OK));

    if (file->sink.fd >= 0) {
        /* Network file systems tell of a full disk only now. */
        bool flushed = failure.status != RF_OK || fsync(file->sink.fd) == 0;
        if (close(file->sink.fd) != 0 || !flushed)
            rf_failure_keep(&failure,
                            rf_error_errno(RF_ERR_IO, "cannot write %s", file->path.text));
    }
    free(file);
    return rf_failure_raise(&failure);
}

/* ---- Groups ---- */

static rf_status leave_with_answer(const rf_hdf5 *file, htri_t answer, bool *out)
{
    rf_hdf5_forgive(); /* HDF5 fails where a group on the way is missing */
    *out = answer > 0;
    return rf_hdf5_leave(file, NULL, RF_OK);
}

rf_status rf_hdf5_has(rf_hdf5 *file, const char *name, bool *out)
{
    rf_hdf5_enter();
    return leave_with_answer(file, H5Lexists(file->id, name, H5P_DEFAULT), out);
}

rf_status rf_hdf5_has_attribute(rf_hdf5 *file, const char *name, const char *key, bool *out)
{
    rf_hdf5_enter();
    return leave_with_answer(file, H5Aexists_by_name(file->id, name, key, H5P_DEFAULT), out);
}

typedef struct {
    rf_pool *pool;
    rf_hdf5_names *names;
    rf_status status;
} listing;

static herr_t list_dataset(hid_t group, const char *name, const H5L_info_t *link, void *context)
{
    (void)link;
    listing *list = context;
    hid_t object = H5Oopen(group, name, H5P_DEFAULT);
    if (object < 0)
        return -1;
    bool is_dataset = H5Iget_type(object) == H5I_DATASET;
    H5Oclose(object);
    if (is_dataset) {
        const char *copy = rf_pool_format(list->pool, "%s", name);
        if (!copy || !RF_PUSH(*list->names, copy))
            list->status = RF_ERR_MEMORY;
    }
    return list->status != RF_OK;
}

rf_status rf_hdf5_list(rf_hdf5 *file, const char *group, rf_pool *pool, rf_hdf5_names *names)
{
    listing list = { pool, names, RF_OK };
    rf_hdf5_enter();
    hid_t id = rf_hdf5_hold(H5Gopen2(file->id, group, H5P_DEFAULT));
    H5Lvisit(id, H5_INDEX_NAME, H5_ITER_INC, list_dataset, &list);
    return rf_hdf5_leave(file, group, list.status);
}

static void add_group(const rf_hdf5 *file, const char *name)
{
    if (H5Lexists(file->id, name, H5P_DEFAULT) != 0)
        return;
    hid_t properties = timeless(H5P_GROUP_CREATE);
    H5Gclose(H5Gcreate2(file->id, name, H5P_DEFAULT, properties, H5P_DEFAULT));
    H5Pclose(properties);
}

rf_status rf_hdf5_add_parents(const rf_hdf5 *file, const char *name)
{
    char *parent = rf_strdup(name);
    if (!parent)
        return RF_ERR_MEMORY;
    for (char *slash = strchr(parent, '/'); slash; slash = strchr(slash + 1, '/')) {
        *slash = '\0';
        if (slash != parent)
            add_group(file, parent);
        *slash = '/';
    }
    free(parent);
    return RF_OK;
}

rf_status rf_hdf5_add_group(rf_hdf5 *file, const char *name)
{
    rf_hdf5_enter();
    rf_status status = rf_hdf5_add_parents(file, name);
    add_group(file, name);
    return rf_hdf5_leave(file, name, status);
}

rf_short_text rf_hdf5_version(void)
{
    unsigned major = 0, minor = 0, release = 0;
    rf_hdf5_enter();
    H5get_libversion(&major, &minor, &release);
    (void)rf_hdf5_leave(&(rf_hdf5){ 0 }, NULL, RF_OK);
    rf_short_text out;
    snprintf(out.text, sizeof out.text, "%u.%u.%u", major, minor, release);
    return out;
}
