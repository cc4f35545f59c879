#include "runtime/rank/deadlock.h"

#include "base/clock.h"

void rf_deadlock_look(rf_engine *e)
{
    rf_rendezvous_table *table = &e->rendezvous_table;
    double now = table->n_waiting ? rf_now() : 0;
    if (now <= table->next_look)
        return;
    table->next_look = now + table->timeout / 4;
    for (int w = 0; w < table->workers; w++)
        if (table->waiters[w].waiting && now - table->waiters[w].since > table->timeout)
            rf_network_send(e->network, 0, RF_MAIL_STUCK, &w, sizeof w, NULL, 0);
}

bool rf_deadlock_note(rf_engine *e, int stuck_worker)
{
    rf_rendezvous_table *table = &e->rendezvous_table;
    double now = rf_now();
    table->waiters[stuck_worker].stuck_until =
        now + table->timeout / 2; /* by when it is reported again */
    for (int w = 0; w < table->workers; w++)
        if (table->waiters[w].stuck_until < now)
            return false;
    for (int w = 0; w < table->workers; w++)
        table->waiters[w].stuck_until = 0;
    return true;
}
