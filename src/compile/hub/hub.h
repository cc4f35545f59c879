/* The hub pass has the workers of one host share what they exchange with other hosts' servers.
 *
 * A hub is a task on the host's first rank. Like a server, it runs a partition for each worker, and
 * those meet there. Gradients are added up as far as the tree of sums allows, and ids are merged.
 * Weights are fetched by one worker, and handed to all.
 *
 * A plan cannot know what the other workers will run. So each keeps all of its transfers and its
 * place at every joint node, and can do without the others. Who sends what is decided as a run
 * begins (runtime/executor/hub.h), and a transfer that another worker makes needless is empty.
 *
 * hub.c is the pass itself. It uses sums.c for what goes to the servers, and reads.c for what comes
 * from them. Both use router.c. */
#ifndef RF_COMPILE_HUB_HUB_H
#define RF_COMPILE_HUB_HUB_H

#include "compile/passes.h"

rf_pass rf_route_through_hub;

/* Whether the pass applies. Workers that need not wait for each other share nothing. */
bool rf_plan_uses_hub(const rf_graph *g, const rf_target *target);

#endif
