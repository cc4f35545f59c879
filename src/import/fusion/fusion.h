/* Finds our fused ops in the ordinary ones that other frameworks' graphs are made of. It must be
 * done before a graph is differentiated, so it is no pass of the compiler. */
#ifndef RF_IMPORT_FUSION_FUSION_H
#define RF_IMPORT_FUSION_FUSION_H

#include "rankflow/graph.h"

/* A tensor with the value and the gradients of y, apart from rounding: a new one if y ends a known
 * pattern in float32, and otherwise y. The pattern's nodes stay, for whatever else reads them.
 * Call it on each node as a graph is built, since one result can complete the next pattern. */
rf_value rf_fused_form(rf_graph *g, rf_value y);

#endif
