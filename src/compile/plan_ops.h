/* Ops that only plans have. */
#ifndef RF_COMPILE_PLAN_OPS_H
#define RF_COMPILE_PLAN_OPS_H

#include "graph/table.h"

/* Some rows of one shard of a variable. Rows are counted in the whole variable. */
typedef struct rf_shard_attrs {
    const char *variable;
    rf_dtype dtype;
    rf_shape shape; /* of the whole */
    int64_t shard_first, shard_rows, first, rows, stride;
} rf_shard_attrs;

/* Without data, a Send and its Recv carry a control edge. */
typedef struct rf_transfer_attrs {
    int64_t peer, tag; /* the other end's task; the plan's number for the pair */
    bool is_for_group; /* only the first member of a hub's group is sent more than an element */
} rf_transfer_attrs;

extern const rf_op_def rf_op_shard;
extern const rf_op_def rf_op_rows; /* a view; attrs: shape, and RF_FIRST_ELEMENT_ATTR */
extern const rf_op_def rf_op_join; /* its inputs' rows, in order */
/* The same two for a table's shards, with the further attribute stride. Both copy. */
extern const rf_op_def rf_op_strided_rows, rf_op_interleave;

extern const rf_op_def rf_op_fetch; /* a copy that outlives the run */
extern const rf_op_def rf_op_send;
extern const rf_op_def rf_op_recv; /* further attrs, for data: dtype, shape and most_rows */

#define RF_SHARD_ATTRS(name, whole, shard, window, traits)                                      \
    RF_ATTRS(RF_ATTR_STRING("variable", name), RF_ATTR_TYPE("dtype", (whole)->dtype),           \
             RF_ATTR_SHAPE("shape", (whole)->shape), RF_ATTR_INT("shard_first", (shard).first), \
             RF_ATTR_INT("shard_rows", (shard).count), RF_ATTR_INT("first", (window).first),    \
             RF_ATTR_INT("rows", (window).count), RF_ATTR_INT("stride", (shard).stride),        \
             RF_TABLE_ATTRS(traits))

/* One past the last row. */
static inline int64_t rf_strided_rows_end(rf_strided_rows rows)
{
    return rows.count ? rows.first + (rows.count - 1) * rows.stride + 1 : rows.first;
}

/* Where the node's rows are within its shard. */
static inline rf_rows rf_shard_window(const rf_shard_attrs *attrs)
{
    return (rf_rows){ (attrs->first - attrs->shard_first) / attrs->stride, attrs->rows };
}

/* The variable's own name, for a node of rf_op_shard. */
static inline const char *rf_shard_variable(const rf_node *shard)
{
    return ((const rf_shard_attrs *)shard->parsed)->variable;
}

#endif
