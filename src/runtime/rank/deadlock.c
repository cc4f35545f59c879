#include "runtime/rank/deadlock.h"

#include "base/clock.h"

void rf_deadlock_look(rf_engine *e)
{
    rf_rendezvous_table *m = &e->meetings;
    double now = m->n_waiting ? rf_now() : 0;
    if (now <= m->next_look)
        return;
    m->next_look = now + m->timeout / 4;
    for (int w = 0; w < m->workers; w++)
        if (m->guests[w].waiting && now - m->guests[w].since > m->timeout)
            rf_network_send(e->network, 0, RF_MAIL_STUCK, &w, sizeof w, NULL, 0);
}

bool rf_deadlock_note(rf_engine *e, int stuck_worker)
{
    rf_rendezvous_table *m = &e->meetings;
    double now = rf_now();
    m->guests[stuck_worker].stuck_until = now + m->timeout / 2; /* by when it is reported again */
    for (int w = 0; w < m->workers; w++)
        if (m->guests[w].stuck_until < now)
            return false;
    for (int w = 0; w < m->workers; w++)
        m->guests[w].stuck_until = 0;
    return true;
}
