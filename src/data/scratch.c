/* Ranks find each other at an abstract Unix socket, which leaves nothing behind either. The one
 * that binds it fills the file, sends the others a byte for each piece, and then the descriptor.
 * Sharing is only a saving: a rank that gets no descriptor fills a file of its own. */
#include "data/scratch.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stddef.h>
#include <stdio.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/time.h>
#include <sys/un.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/file.h"

#define PATIENCE_SECONDS 30 /* with a file that has stopped growing */
#define ATTEMPTS 20         /* to reach a rank that has bound the socket, but does not listen yet */
#define RETRY_SECONDS 0.005

/* ---- The file ---- */

static const char *folder(void)
{
    const char *chosen = getenv("TMPDIR");
    return chosen && *chosen ? chosen : "/tmp";
}

static rf_status cannot_write(void)
{
    return rf_error_errno(
        RF_ERR_IO, "cannot unpack the data into %s (TMPDIR chooses another folder)", folder());
}

rf_status rf_scratch_create(rf_scratch *out)
{
    *out = (rf_scratch){ open(folder(), O_TMPFILE | O_RDWR | O_CLOEXEC, 0600), .listener = -1 };
    if (out->fd < 0 && (errno == EOPNOTSUPP || errno == EISDIR)) { /* as on NFS */
        rf_path path;
        RF_TRY(rf_path_format(&path, "%s/rankflow-XXXXXX", folder()));
        out->fd = mkostemp(path.text, O_CLOEXEC);
        if (out->fd >= 0)
            unlink(path.text);
    }
    return out->fd < 0 ? cannot_write() : RF_OK;
}

/* ---- Passing it on ---- */

typedef struct {
    char byte;
    struct iovec part;
    _Alignas(struct cmsghdr) char control[CMSG_SPACE(sizeof(int))];
    struct msghdr header;
} message;

static struct msghdr *prepare(message *m)
{
    *m = (message){ .part = { &m->byte, 1 },
                    .header = { .msg_iov = &m->part,
                                .msg_iovlen = 1,
                                .msg_control = m->control,
                                .msg_controllen = sizeof m->control } };
    return &m->header;
}

/* Any user of the host can reach an abstract socket. */
static bool is_own_user(int socket)
{
    struct ucred peer;
    socklen_t size = sizeof peer;
    return getsockopt(socket, SOL_SOCKET, SO_PEERCRED, &peer, &size) == 0 && peer.uid == geteuid();
}

static void show_progress(rf_scratch *scratch)
{
    if (scratch->listener < 0)
        return;
    for (int waiter; (waiter = accept4(scratch->listener, NULL, NULL, SOCK_CLOEXEC)) >= 0;)
        if (!is_own_user(waiter) || !RF_PUSH(scratch->waiters, waiter))
            close(waiter);
    for (size_t i = 0; i < scratch->waiters.count; i++)
        send(scratch->waiters.at[i], "", 1, MSG_DONTWAIT | MSG_NOSIGNAL);
}

static void send_file(int socket, int fd)
{
    message m;
    struct cmsghdr *rights = CMSG_FIRSTHDR(prepare(&m));
    rights->cmsg_len = CMSG_LEN(sizeof fd);
    rights->cmsg_level = SOL_SOCKET;
    rights->cmsg_type = SCM_RIGHTS;
    memcpy(CMSG_DATA(rights), &fd, sizeof fd);
    sendmsg(socket, &m.header, MSG_DONTWAIT | MSG_NOSIGNAL);
}

/* -1 if the other rank fails, dies or stalls. */
static int receive_file(int socket)
{
    for (message m;;) {
        ssize_t count = recvmsg(socket, prepare(&m), MSG_CMSG_CLOEXEC);
        if (count == 0 || (count < 0 && errno != EINTR))
            return -1;
        const struct cmsghdr *rights = count > 0 ? CMSG_FIRSTHDR(&m.header) : NULL;
        if (rights && rights->cmsg_type == SCM_RIGHTS) {
            int fd;
            memcpy(&fd, CMSG_DATA(rights), sizeof fd);
            return fd;
        }
    }
}

/* Sets *listener for the first rank to come, *fd for a later one that gets the file, or neither. */
static void rendezvous(uint64_t key, int *listener, int *fd)
{
    struct sockaddr_un name = { .sun_family = AF_UNIX };
    snprintf(name.sun_path + 1, sizeof name.sun_path - 1, "rankflow-%u-%016" PRIx64, geteuid(),
             key);
    const struct sockaddr *address = (const struct sockaddr *)&name;
    const struct timeval patience = { .tv_sec = PATIENCE_SECONDS };
    *listener = *fd = -1;
    int own = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
    if (own < 0)
        return;
    setsockopt(own, SOL_SOCKET, SO_RCVTIMEO, &patience, sizeof patience);
    setsockopt(own, SOL_SOCKET, SO_SNDTIMEO, &patience, sizeof patience);
    for (int attempt = 0; attempt < ATTEMPTS; attempt++, rf_sleep(RETRY_SECONDS)) {
        if (bind(own, address, sizeof name) == 0) {
            if (listen(own, SOMAXCONN) != 0 || fcntl(own, F_SETFL, O_NONBLOCK) != 0)
                break;
            *listener = own;
            return;
        }
        if (connect(own, address, sizeof name) == 0) {
            *fd = is_own_user(own) ? receive_file(own) : -1;
            break;
        }
        if (errno != ECONNREFUSED)
            break;
    }
    close(own);
}

rf_status rf_scratch_write(rf_scratch *scratch, int64_t offset, const void *data, size_t size)
{
    struct rlimit files; /* passing that limit is a signal */
    if (getrlimit(RLIMIT_FSIZE, &files) == 0 && files.rlim_cur < (rlim_t)offset + size) {
        errno = EFBIG;
        return cannot_write();
    }
    for (size_t done = 0; done < size;) {
        ssize_t count =
            pwrite(scratch->fd, (const char *)data + done, size - done, offset + (int64_t)done);
        if (count < 0 && errno != EINTR)
            return cannot_write();
        done += (size_t)RF_MAX(count, 0);
    }
    scratch->size = RF_MAX(scratch->size, offset + (int64_t)size);
    show_progress(scratch);
    return RF_OK;
}

rf_status rf_scratch_append(rf_scratch *scratch, const void *data, size_t size)
{
    return rf_scratch_write(scratch, scratch->size, data, size);
}

rf_status rf_scratch_share(uint64_t key, rf_scratch_filler *fill, const void *context, int *fd)
{
    int listener;
    rendezvous(key, &listener, fd);
    if (*fd >= 0)
        return RF_OK;
    rf_scratch scratch;
    rf_status status = rf_scratch_create(&scratch);
    scratch.listener = listener;
    if (status == RF_OK)
        status = fill(context, &scratch);
    if (status == RF_OK)
        show_progress(&scratch);
    if (listener >= 0)
        close(listener);
    for (size_t i = 0; i < scratch.waiters.count; i++) {
        if (status == RF_OK)
            send_file(scratch.waiters.at[i], scratch.fd);
        close(scratch.waiters.at[i]);
    }
    free(scratch.waiters.at);
    if (status == RF_OK)
        *fd = scratch.fd;
    else if (scratch.fd >= 0)
        close(scratch.fd);
    return status;
}
