#ifdef RF_HAVE_VERBS
#include "transport/verbs/handshake.h"

typedef struct {
    rf_link_address address;
    bool is_ready; /* to receive */
} greeting;

static rf_status greet(rf_verbs_transport *t, const rf_verbs_peer *p)
{
    const greeting ours = { rf_link_address_of(&p->link), p->is_up };
    return rf_mailbox_send(t->mailbox, p->link.peer, RF_MAIL_FOR_TRANSPORT, &ours, sizeof ours,
                           NULL, 0);
}

rf_status rf_verbs_offer_link(rf_verbs_transport *t, int peer)
{
    rf_verbs_peer *p = &t->peers[peer];
    if (rf_link_exists(&p->link))
        return RF_OK;
    rf_status status = rf_link_create(&p->link, &t->device, &t->memory, peer, &p->route);
    if (status == RF_OK)
        status = greet(t, p);
    if (status != RF_OK)
        rf_link_destroy(&p->link, &t->device, &t->memory);
    return status;
}

rf_status rf_verbs_answer_link(rf_verbs_transport *t, const rf_mail *mail)
{
    const greeting *theirs = (const greeting *)mail->body;
    rf_verbs_peer *p = &t->peers[mail->from];
    if (!rf_link_exists(&p->link))
        RF_TRY(rf_link_create(&p->link, &t->device, &t->memory, mail->from, &p->route));
    if (!p->is_up) {
        RF_TRY(rf_link_connect(&p->link, &t->device, &p->route, &theirs->address));
        p->is_up = true;
        RF_TRY(greet(t, p));
    }
    if (theirs->is_ready)
        rf_link_take_tokens(&p->link, &theirs->address);
    return RF_OK;
}

#endif
