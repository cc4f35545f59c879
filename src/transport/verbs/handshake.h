/* Making the link to a rank, when the first channel to it opens. An adapter has only so many queue
 * pairs, and most ranks of a large job never exchange a tensor.
 *
 * Whoever opens first mails its link's address. A rank that learns an address connects to it, and
 * answers with its own and the word that it is ready. Each end sends only after that word. */
#ifndef RF_TRANSPORT_VERBS_HANDSHAKE_H
#define RF_TRANSPORT_VERBS_HANDSHAKE_H

#include "transport/verbs/channels.h"

/* Does nothing if there is a link already. After a failure there is none. */
rf_status rf_verbs_offer_link(rf_verbs_transport *t, int peer);

rf_status rf_verbs_answer_link(rf_verbs_transport *t, const rf_mail *mail);

#endif
