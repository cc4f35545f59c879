/* GraphDefs for TensorBoard to draw. They carry devices and shapes, and are not meant to be run. */
#ifndef RF_SUMMARY_GRAPH_DRAWING_H
#define RF_SUMMARY_GRAPH_DRAWING_H

#include "base/memory.h"
#include "rankflow/session.h"

/* Each function appends to it: GraphDefs that follow each other read as one. */
typedef RF_VECTOR(uint8_t) rf_drawing;

/* `cluster` may be NULL. */
rf_status rf_draw_graph(const rf_graph *g, const rf_cluster *cluster, rf_drawing *out);

/* The latest run's partitions, each in a scope such as ps_0, with an edge from each Send to its
 * Recv. */
rf_status rf_draw_plan(const rf_session *session, rf_drawing *out);

#endif
