#include "transport/mpi/mailbox.h"

#include <limits.h>
#include <string.h>

#include "base/memory.h"
#include "transport/mpi/calls.h"

typedef struct {
    MPI_Request request;
    rf_mail *mail;
    bool incoming;
} parcel;

struct rf_mailbox {
    MPI_Comm comm;
    RF_VECTOR(parcel) moving;
};

rf_status rf_mailbox_create(const void *comm, rf_mailbox **out)
{
    *out = rf_alloc(1, sizeof **out);
    if (!*out)
        return RF_ERR_MEMORY;
    (*out)->comm = *(const MPI_Comm *)comm;
    return RF_OK;
}

void rf_mailbox_destroy(rf_mailbox *box)
{
    if (box)
        free(box->moving.at);
    free(box);
}

static parcel *new_parcel(rf_mailbox *box, size_t bytes, bool incoming)
{
    rf_mail *mail = rf_alloc(1, bytes);
    if (mail && RF_PUSH(box->moving, (parcel){ MPI_REQUEST_NULL, mail, incoming }))
        return &box->moving.at[box->moving.count - 1];
    free(mail);
    return NULL;
}

rf_status rf_mailbox_send(rf_mailbox *box, int to, int kind, const void *head, size_t head_size,
                          const void *tail, size_t tail_size)
{
    size_t size = head_size + tail_size, bytes = sizeof(rf_mail) + size;
    if (bytes > INT_MAX)
        return rf_error(RF_ERR_UNSUPPORTED, "a message of %zu bytes is too large", size);
    parcel *p = new_parcel(box, bytes, false);
    if (!p)
        return RF_ERR_MEMORY;
    *p->mail = (rf_mail){ .kind = kind, .size = size };
    MPI_Comm_rank(box->comm, &p->mail->from);
    if (head_size)
        memcpy(p->mail->body, head, head_size);
    if (tail_size)
        memcpy(p->mail->body + head_size, tail, tail_size);
    /* Synchronous, so that being quiet proves that nothing of ours is left inside MPI. */
    return RF_MPI(
        MPI_Issend(p->mail, (int)bytes, MPI_BYTE, to, RF_MAIL_TAG, box->comm, &p->request));
}

static rf_status accept_new(rf_mailbox *box)
{
    for (;;) {
        int found = 0, bytes = 0;
        MPI_Message message;
        MPI_Status status;
        RF_TRY(
            RF_MPI(MPI_Improbe(MPI_ANY_SOURCE, RF_MAIL_TAG, box->comm, &found, &message, &status)));
        if (!found)
            return RF_OK;
        MPI_Get_count(&status, MPI_BYTE, &bytes);
        parcel *p = new_parcel(box, RF_MAX((size_t)bytes, sizeof(rf_mail)), true);
        if (!p)
            return RF_ERR_MEMORY;
        RF_TRY(RF_MPI(MPI_Imrecv(p->mail, bytes, MPI_BYTE, &message, &p->request)));
    }
}

rf_status rf_mailbox_receive(rf_mailbox *box, rf_mail **out)
{
    *out = NULL;
    RF_TRY(accept_new(box));
    for (size_t i = 0; i < box->moving.count && !*out;) {
        parcel *p = &box->moving.at[i];
        int done = 0;
        RF_TRY(RF_MPI(MPI_Test(&p->request, &done, MPI_STATUS_IGNORE)));
        if (!done) {
            i++;
            continue;
        }
        if (p->incoming)
            *out = p->mail;
        else
            free(p->mail);
        memmove(p, p + 1, (--box->moving.count - i) * sizeof *p);
    }
    return RF_OK;
}

bool rf_mailbox_is_quiet(const rf_mailbox *box)
{
    return box->moving.count == 0;
}
