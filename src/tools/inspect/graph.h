/* What it takes to run a TensorFlow graph, and what stands in the way. */
#ifndef RF_TOOLS_INSPECT_GRAPH_H
#define RF_TOOLS_INSPECT_GRAPH_H

#include <stdio.h>

#include "base/status.h"

/* For a GraphDef or a MetaGraphDef. */
rf_status rf_inspect_graph(const char *path, bool json, FILE *stream);

#endif
