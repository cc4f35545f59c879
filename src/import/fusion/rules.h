/* Each adds the fused form of `y` to the graph, if it knows one, and otherwise gives RF_NONE. */
#ifndef RF_IMPORT_FUSION_RULES_H
#define RF_IMPORT_FUSION_RULES_H

#include "import/fusion/pattern.h"

typedef rf_value rf_fusion_rule(rf_graph *g, rf_edge y);

rf_fusion_rule rf_fuse_activation, rf_fuse_norm, rf_fuse_attention, rf_fuse_transposes;

#endif
