/* Occasional messages of any size, which need no channel: always over MPI. One thread at a time. */
#ifndef RF_TRANSPORT_MPI_MAILBOX_H
#define RF_TRANSPORT_MPI_MAILBOX_H

#include "base/status.h"

#define RF_MAIL_TAG 0

/* The kind that goes to the transport which reaches the sender. Liveness has the other negative
 * ones. */
#define RF_MAIL_FOR_TRANSPORT (-100)

typedef struct rf_mail {
    struct rf_mail *next;
    int from, kind;
    size_t size;
    _Alignas(max_align_t) char body[];
} rf_mail;

typedef struct rf_mailbox rf_mailbox;

/* `comm` points to an MPI_Comm, which is borrowed. */
rf_status rf_mailbox_create(const void *comm, rf_mailbox **out);
void rf_mailbox_destroy(rf_mailbox *box);

/* The body is `head` followed by `tail`. Both are copied. */
rf_status rf_mailbox_send(rf_mailbox *box, int to, int kind, const void *head, size_t head_size,
                          const void *tail, size_t tail_size);

/* Never waits. Sets *out to one complete message or to NULL. Release it with free(). */
rf_status rf_mailbox_receive(rf_mailbox *box, rf_mail **out);

/* Whether all mail from here has reached its reader, and none is half received. */
bool rf_mailbox_is_quiet(const rf_mailbox *box);

#endif
