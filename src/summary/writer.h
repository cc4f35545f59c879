/* What a summary writer offers beyond the public header. */
#ifndef RF_SUMMARY_WRITER_H
#define RF_SUMMARY_WRITER_H

#include "rankflow/summary.h"

#define RF_MAX_SCALARS 64

typedef struct rf_tagged_scalar {
    const char *tag;
    double value;
} rf_tagged_scalar;

/* Up to RF_MAX_SCALARS, in one write. Allocates nothing. The tags are UTF-8. */
rf_status rf_summary_writer_add_scalars(rf_summary_writer *writer, const rf_tagged_scalar *scalars,
                                        size_t count, int64_t step);

/* The plan of the session's latest run, as one graph with a scope for each task. */
rf_status rf_summary_writer_add_plan(rf_summary_writer *writer, const rf_session *session);

#endif
